// A small backend for CPU tensors on one host, with four collectives.
// Every call gathers the ranks' tensors through shared memory, and has ended when it returns.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include <pybind11/chrono.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <torch/csrc/utils/pybind.h>

namespace {

using namespace c10d;
using Tensors = std::vector<at::Tensor>;
using Handle = c10::intrusive_ptr<Work>;
using Timeout = std::chrono::milliseconds;

constexpr int64_t kSlotBytes = 1 << 20;  // for each rank, after one slot that holds the counter

class Finished : public Work {
 public:
  explicit Finished(Tensors outputs) : outputs_(std::move(outputs)) { finish(); }

  // DDP waits on this future.
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(c10::IValue(outputs_));
    return future;
  }

 private:
  Tensors outputs_;
};

class Tiny : public Backend {
 public:
  Tiny(const c10::intrusive_ptr<Store>& store, int rank, int size, Timeout timeout)
      : Backend(rank, size), timeout_(timeout) {
    static std::atomic<int> groups = 0;
    if (rank == 0) store->set("memory", c10::str("/tiny-", getpid(), "-", groups++));
    auto name = store->get_to_str("memory");
    int file = shm_open(name.c_str(), O_CREAT | O_RDWR, 0600);
    TORCH_CHECK(file >= 0 && ftruncate(file, mappedBytes()) == 0, strerror(errno));
    memory_ = (char*)mmap(nullptr, mappedBytes(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    TORCH_CHECK(memory_ != MAP_FAILED, strerror(errno));
    meet(timeout_);
    shm_unlink(name.c_str());
  }

  ~Tiny() override { munmap(memory_, mappedBytes()); }

  const std::string getBackendName() const override { return "tiny"; }

  Handle allreduce(Tensors& tensors, const AllreduceOptions& options) override {
    auto type = tensors[0].scalar_type();
    TORCH_CHECK_NOT_IMPLEMENTED(
        type == at::kFloat || type == at::kDouble || type == at::kInt || type == at::kLong,
        "tiny does not support reducing ", type);
    auto reduce = reduction(options.reduceOp);
    tensors[0].detach().copy_(reduce(gathered(tensors[0])));
    return c10::make_intrusive<Finished>(tensors);
  }

  Handle broadcast(Tensors& tensors, const BroadcastOptions& options) override {
    tensors[0].detach().copy_(gathered(tensors[0])[options.rootRank]);
    return c10::make_intrusive<Finished>(tensors);
  }

  Handle allgather(std::vector<Tensors>& outputs, Tensors& inputs, const AllgatherOptions&) override {
    for (auto& output : outputs[0]) {
      check(output);
      TORCH_CHECK_NOT_IMPLEMENTED(
          output.sizes() == inputs[0].sizes(), "tiny does not support uneven all_gather");
    }
    auto all = gathered(inputs[0]);
    for (int peer = 0; peer < size_; peer++) outputs[0][peer].detach().copy_(all[peer]);
    return c10::make_intrusive<Finished>(outputs[0]);
  }

  Handle barrier(const BarrierOptions& options) override {
    meet(options.timeout == kUnsetTimeout ? timeout_ : options.timeout);
    return c10::make_intrusive<Finished>(Tensors{});
  }

 private:
  static std::function<at::Tensor(const at::Tensor&)> reduction(const ReduceOp& op) {
    if (op == ReduceOp::SUM) return [](auto& all) { return all.sum(0); };
    if (op == ReduceOp::PRODUCT) return [](auto& all) { return all.prod(0); };
    if (op == ReduceOp::MIN) return [](auto& all) { return all.amin(0); };
    if (op == ReduceOp::MAX) return [](auto& all) { return all.amax(0); };
    C10_THROW_ERROR(NotImplementedError, "tiny does not support this op");
  }

  static void check(const at::Tensor& tensor) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        !tensor.is_sparse() && tensor.is_contiguous() && !tensor.is_conj() && !tensor.is_neg(),
        "tiny supports only contiguous tensors");
  }

  // Every rank's tensor, stacked.
  at::Tensor gathered(const at::Tensor& own) {
    check(own);
    auto shape = own.sizes().vec();
    shape.insert(shape.begin(), size_);
    auto all = at::empty(shape, own.options());
    int64_t bytes = own.nbytes();
    for (int64_t done = 0; done < bytes; done += kSlotBytes) {
      auto length = std::min(kSlotBytes, bytes - done);
      std::memcpy(slot(rank_), (char*)own.data_ptr() + done, length);
      meet(timeout_);
      for (int peer = 0; peer < size_; peer++)
        std::memcpy((char*)all.data_ptr() + peer * bytes + done, slot(peer), length);
      meet(timeout_);
    }
    return all;
  }

  // Returns once every rank has called it as often as this one.
  void meet(Timeout timeout) {
    auto& arrivals = *reinterpret_cast<std::atomic<int64_t>*>(memory_);
    auto deadline = std::chrono::steady_clock::now() + timeout;
    int64_t wanted = ++meetings_ * size_;
    arrivals++;
    while (arrivals < wanted) {
      TORCH_CHECK(std::chrono::steady_clock::now() < deadline, "tiny: timed out");
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }

  char* slot(int rank) const { return memory_ + (rank + 1) * kSlotBytes; }
  int64_t mappedBytes() const { return (size_ + 1) * kSlotBytes; }

  Timeout timeout_;
  char* memory_;
  int64_t meetings_ = 0;
};

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def(
      "create",
      [](const c10::intrusive_ptr<Store>& store, int rank, int size, Timeout timeout) {
        return c10::intrusive_ptr<Backend>(c10::make_intrusive<Tiny>(store, rank, size, timeout));
      },
      py::call_guard<py::gil_scoped_release>());
}
