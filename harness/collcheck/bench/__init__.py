"""The bandwidth sweep: what nccl-tests measures, for any target."""
