"""What site workers and monitors reach. It is plain ASGI, so that nothing is read before its sender is known."""
