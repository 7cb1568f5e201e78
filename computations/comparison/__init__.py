"""Two runs side by side. It reads result folders only, so it shows nothing that the runs did not."""
