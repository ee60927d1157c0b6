"""A stand-in for the older torchacc, on real torch_xla. It says nothing about torchacc itself."""
