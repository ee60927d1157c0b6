"""What an exception on a rank means, going by its class and its words."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache

from collcheck.spec.records import RemoteError


class Meaning(Enum):
    SUITE_ERROR = auto()  # collcheck's own code raised it
    MACHINE = auto()  # the machine has no descriptors or disk left
    NO_MEMORY = auto()
    EXIT = auto()
    FAULT = auto()  # a programming error, a failed assertion or a device fault
    LOST_PEER = auto()  # a timeout or a lost connection
    MISSING_API = auto()  # this release of torch has no such call
    LIMIT = auto()  # a refusal that says which sizes, shapes or counts are taken
    UNSUPPORTED = auto()
    REJECTED = auto()  # a complaint about an argument
    UNRECOGNIZED = auto()


def _any_of(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


NO_DESCRIPTORS = _any_of("too many open files", r"\bE[MN]FILE\b")
_NO_DISK = _any_of("no space left on device", "disk quota exceeded", r"\bENOSPC\b")
_NO_MEMORY = _any_of(
    r"out ?of ?memory|MemoryError|bad_alloc|(can't|cannot|failed to|unable to) allocate",
    r"OUT_OF_\w*MEMORY|RESOURCE_EXHAUSTED|(not enough|insufficient) (\w+ )?memory",
    r"内存不足|显存不足",
)
# Python's and pybind11's own words for a programming error. Some of them contain "supported".
_INTERPRETER = _any_of(
    r"unsupported operand type|not supported between instances|has no len\(|range_check",
    r"'\w+' object (is not|does not support (item|indexing|the context))",
    r"has no attribute|'NoneType'|values to unpack|positional argument|multiple values for",
    r"unexpected keyword argument|incompatible function arguments|unable to cast|invalid literal",
    r"unsupported format (string|character)|object cannot be interpreted|indices must be integers",
    r"can only concatenate|unhashable type|changed size during iteration|bad operand type",
    r"group rank -?\d+ is not part of",  # torch's, when a backend names a sender that is no member
)
# Vendors' replacements of torch's functions often lack its optional arguments.
_LACKS_AN_OPTION = _any_of(
    r"unexpected keyword argument '(async_op|group(_src|_dst|_peer|_desc)?|op|tag|timeout"
    r"|sort_ranks|wait_all_ranks|pg_options)'",
    r"\bwait\(\) takes \w+ (positional )?argument",
)
_DEVICE_FAULT = _any_of(
    r"illegal (memory|instruction|address)|misaligned address|device-side assert|launch fail",
    r"\bECC\b|\bXid\b|device[ _]lost|(hardware|page|access|segmentation|bus) (fault|error)",
    r"(ai ?core|vector core|aicpu|hardware|kernel) (exception|error|fault)|fallen off the bus",
    r"unhandled (cuda|hip|system) error|(memory|heap) corrupt|double free|null ?(pointer|ptr)",
)
# After these, the process runs no further work on its device, and may not say so again.
_DEAD_DEVICE = _any_of(r"process exits for this inner error", r"device-side assert", r"\bECC\b")
_LOST_PEER = _any_of(
    r"time[ds][ _-]?out|TimeoutError|watchdog|deadline[ _]exceeded|retry (count|limit|exceeded)",
    r"\bretries\b|\bwaited\b|EOFError",
    r"connection ?(was )?(closed|reset|refused|aborted|lost|error)|lost (the )?connection",
    r"broken ?pipe|socket closed|remote process exited|DistNetworkError|unreachable",
    r"bad file descriptor|endpoint is not connected|no route to host|network is down",
    r"(peer|rank \d+) (has |was )?(died|disconnected|exited)|communicator was aborted",
    r"超时|连接(已)?(断开|中断|关闭)|タイムアウト|시간 초과|Zeitüberschreitung|время ожидания",
    r"délai d'attente|tiempo de espera",
)
_TIMEOUT = _any_of(r"time[ _-]?out")  # unless the timeout is what is not supported
_UNSUPPORTED = _any_of(
    r"\bun(support|implement)ed\b|(not|n't)[ _]?(yet |currently |be )?(support|implement|accept)",
    r"\bno support|supports? only|only (\S+ ){0,6}(support|implement)|(support|implement)ed only",
    r"(does not|doesn't) take|not available (for|on|with|in)",
    r"no backend type associated",  # torch's, for a method that a Python group lacks
    r"不支[持援]|未[实實][现現]|[仅只]支持|지원(되|하)지 않",
    r"サポート(され|し)て(い|お)|未対応|未実装",
    r"не поддерж|не реализ|nicht (unterstützt|implementiert)|(non|pas) prise? en charge",
    r"no (es |está )?(soportad|admitid|implementad)",
)
_NO_METHOD = re.compile(r"Backend \S+ does not support \w+$|No backend type associated")
_DEMAND = _any_of(
    r"(must|should|has to|have to|needs? to) (not |all )?(be|have|fit)\b|\bcan only\b"
)
_REJECTED = _any_of(
    _DEMAND.pattern,
    r"invalid[ _]?(\w+ )?(d?type|argument|param|size|shape|op\b|root|layout)|\brequires?\b",
    r"(cannot|can't) (use|be used|handle|take)|not (allowed|permitted)|has no meaning",
    r"expected (\w+ ){1,4}to be|(not |non-?)contiguous",
    # torch's own, on any backend.
    r"can't be cast to|unresolved conjugated tensors|not safe to split",
)
# What torch and NumPy say when an operation inside a backend goes wrong. It sounds like a limit.
_FAILED_OPERATION = _any_of(
    r"exceeds dimension size|on the same device|view size is not compatible|out of (range|bounds)",
    r"is invalid for input of size|must match the|smaller than requested size|cannot reshape",
    r"could not (be )?broadcast",
)
_ABOUT_AN_ARGUMENT = _any_of(
    r"tensor|input|output|type|contiguous|dense|\bop\b|rank|group|\btag|device|split|list"
)
_LIMIT = _any_of(
    r"too (large|big|long|small|short|many)|exceed|\bat (most|least)\b|\blimit|\bup to \d",
    r"(more|larger|greater|bigger|longer|less|smaller|fewer) than",
    r"\b(max|min)imum\b(?!')",  # in quotes, it is an op
    r"\b(max|min)[ _](size|count|len|bytes|num|elem|dim)|multiple of|divisible|power of (two|2)",
    r"must be (\S+ )?aligned|must be [<>]|must fit|\b(max|min)\b[:=]? ?\d",
    r"超[过過出え]|[过過太][大多长]|上限|最大|限制|大きすぎ|초과|превыш|слишком",
    r"zu groß|überschr|trop (grand|long)|dépass|demasiado|excede",
)
_ABOUT_SIZE = _any_of(
    r"size|length|shape|\bdim|\d-d|byte|element|count|numel|align|\blarge|\bsmall|\b[KMG]i?B\b",
    r"\d[KMG]i?B\b|\b(odd|root|src|dst)\b|大小|长度|维",
)
_ASSERTION = _any_of(
    r"assert|enforce fail|check failed|RET_CHECK|internal[ _]?error|\bINTERNAL:|report a bug",
    r"\b(CUDA|HIP) error\b|\bpanic|should (never|not) happen|断言|内部错误",
)
_PROGRAMMING_ERRORS = (
    "AttributeError", "LookupError", "KeyError", "IndexError", "NameError", "UnboundLocalError",
    "ZeroDivisionError", "RecursionError", "ReferenceError", "SystemError", "SyntaxError",
    "ImportError", "StopIteration", "UnicodeError", "KeyboardInterrupt", "GeneratorExit",
)  # fmt: skip
# Futures and pybind11 hand on another exception's text inside a RuntimeError.
_NAMES_A_PROGRAMMING_ERROR = re.compile(rf"\b({'|'.join(_PROGRAMMING_ERRORS)})\b")


def meaning_of(raised: RemoteError, refusals: Sequence[str] = ()) -> Meaning:
    """`refusals` are a target's patterns for the messages with which it refuses."""
    if shortage := _shortage(raised):
        return shortage
    if raised.is_harness_error:
        return Meaning.SUITE_ERROR
    if raised.is_missing_api:
        return Meaning.MISSING_API
    if "SystemExit" in raised.classes:
        return Meaning.EXIT
    # The target may have settled a limit that is stated in words that mean nothing here.
    if any(re.search(pattern, raised.summary) for pattern in refusals):
        return Meaning.LIMIT
    return _meaning_of_words(raised.summary, " ".join(raised.classes))


def ends_the_device(raised: RemoteError) -> bool:
    return bool(_DEAD_DEVICE.search(raised.summary))


def lacks_the_method(raised: RemoteError) -> bool:
    """Whether torch says that the backend has no such collective at all."""
    return bool(_NO_METHOD.search(raised.summary))


def is_device_fault(raised: RemoteError) -> bool:
    return bool(_DEVICE_FAULT.search(raised.summary)) or ends_the_device(raised)


def _shortage(raised: RemoteError) -> Meaning | None:
    if _NO_DISK.search(raised.summary) or NO_DESCRIPTORS.search(raised.summary):
        return Meaning.MACHINE
    if _NO_MEMORY.search(raised.summary) or "MemoryError" in raised.classes:
        return Meaning.NO_MEMORY
    return None


@lru_cache(maxsize=1024)  # a run meets the same few refusals thousands of times
def _meaning_of_words(summary: str, classes: str) -> Meaning:
    """The order matters: many messages have words of several kinds."""
    message, whole = summary.partition(": ")[2], f"{classes} {summary}"
    states_limit = bool(_LIMIT.search(message))
    if _LACKS_AN_OPTION.search(message):
        return Meaning.UNSUPPORTED
    is_unimplemented = "NotImplementedError" in classes
    if not is_unimplemented and (_INTERPRETER.search(message) or _DEVICE_FAULT.search(message)):
        return Meaning.FAULT
    if not is_unimplemented and _LOST_PEER.search(whole):
        return Meaning.LOST_PEER
    if is_unimplemented or _UNSUPPORTED.search(whole):
        is_limit = states_limit or _ABOUT_SIZE.search(message)
        return Meaning.LIMIT if is_limit else Meaning.UNSUPPORTED
    if _NAMES_A_PROGRAMMING_ERROR.search(whole) or _ASSERTION.search(message):
        return Meaning.FAULT
    if _TIMEOUT.search(whole):
        return Meaning.LOST_PEER
    is_assertion = "AssertionError" in classes
    if _FAILED_OPERATION.search(message):
        return Meaning.FAULT if is_assertion else Meaning.UNRECOGNIZED
    if states_limit or (_DEMAND.search(message) and _ABOUT_SIZE.search(message)):
        return Meaning.LIMIT
    # Python backends, and torch itself, check arguments with `assert`, and then say what is wrong.
    if _REJECTED.search(message) and (not is_assertion or _ABOUT_AN_ARGUMENT.search(message)):
        return Meaning.REJECTED
    return Meaning.FAULT if is_assertion else Meaning.UNRECOGNIZED
