from torchacc.dist import backend  # noqa: F401
