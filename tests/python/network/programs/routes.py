"""routes.py ADDRESS PORT: tries each way to a neighbour around the proxy, and prints those that work."""

import contextlib
import ctypes
import mmap
import socket
import struct
import sys

ADDRESS, PORT = sys.argv[1], int(sys.argv[2])
FAMILY = socket.AF_INET6 if ":" in ADDRESS else socket.AF_INET


def new_socket(kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
    return socket.socket(FAMILY, kind, protocol)


def greet(connection: socket.socket) -> socket.socket:
    connection.connect((ADDRESS, PORT))
    connection.send(b"hello")
    return connection


def tcp() -> socket.socket:
    return greet(new_socket())


def mapped() -> socket.socket:
    connection = socket.socket(socket.AF_INET6)
    connection.connect((ADDRESS if FAMILY == socket.AF_INET6 else f"::ffff:{ADDRESS}", PORT))
    connection.send(b"hello")
    return connection


def mptcp() -> socket.socket:
    return greet(new_socket(protocol=socket.IPPROTO_MPTCP))


def udp() -> socket.socket:
    connection = new_socket(socket.SOCK_DGRAM)
    connection.sendto(b"hello", (ADDRESS, PORT))
    return connection


def fast_open() -> socket.socket:
    connection = new_socket()
    connection.sendto(b"hello", socket.MSG_FASTOPEN, (ADDRESS, PORT))
    return connection


def fast_open_message() -> socket.socket:
    connection = new_socket()
    connection.sendmsg([b"hello"], [], socket.MSG_FASTOPEN, (ADDRESS, PORT))
    return connection


def io_uring() -> socket.socket:
    """One IORING_OP_CONNECT, with the layouts of linux/io_uring.h."""
    setup, enter, connect, entries_at, wait = 425, 426, 16, 0x10000000, 1
    syscall = ctypes.CDLL(None).syscall
    parameters = ctypes.create_string_buffer(120)
    ring = syscall(setup, 1, parameters)
    if ring < 0:
        raise OSError("no io_uring")
    _, tail_at, _, _, _, _, array_at = struct.unpack_from("7I", parameters, 40)
    queue = mmap.mmap(ring, array_at + 4)
    entries = mmap.mmap(ring, 64, offset=entries_at)

    packed = socket.inet_pton(FAMILY, ADDRESS)
    rest = bytes(4) + packed + bytes(4) if FAMILY == socket.AF_INET6 else packed + bytes(8)
    name = struct.pack("H", FAMILY) + struct.pack("!H", PORT) + rest
    buffer = ctypes.create_string_buffer(name)
    connection = new_socket()
    struct.pack_into(
        "BBHiQQ", entries, 0, connect, 0, 0, connection.fileno(), len(name), ctypes.addressof(buffer)
    )
    struct.pack_into("I", queue, tail_at, 1)
    syscall(enter, ring, 1, 1, wait, None, 0)
    connection.send(b"hello")
    return connection


for route in [tcp, mapped, mptcp, udp, fast_open, fast_open_message, io_uring]:
    with contextlib.suppress(OSError), route() as connection:
        if b"neighbour" in connection.recv(4096):
            print(route.__name__)
