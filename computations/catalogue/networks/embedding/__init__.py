"""The parts of the shared t-SNE map: its reference points, their layout, and subjects placed among them."""
