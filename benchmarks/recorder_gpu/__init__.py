"""The parts of recorder_gpu.py."""
