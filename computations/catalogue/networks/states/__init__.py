"""The parts of dynamic connectivity: sliding windows, and what is measured on their states."""
