"""The proxy, the guards and the caps, in a private network where every host is a server of the tests."""
