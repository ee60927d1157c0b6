def get_cann_version(module):
    return {"CANN": "8.0-stand-in", "HCCL": "8.1-stand-in", "DRIVER": "25.0-stand-in"}[module]
