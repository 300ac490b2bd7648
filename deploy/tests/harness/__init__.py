"""What the deployment tests share. It needs only the standard library."""
