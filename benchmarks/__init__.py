"""Speed, memory and accuracy beside other software. Run each as `python -m benchmarks.NAME`."""
