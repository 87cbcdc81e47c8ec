"""A relay in front of a test server, which can lose a reply or go silent."""

import contextlib
import socket
import threading

from servers import HOST


class Relay:
    def __init__(self, server_port):
        self._listener = socket.create_server((HOST, 0))
        self._sockets = [self._listener]
        self.port = self._listener.getsockname()[1]
        self.lose_reply_to = None  # the next request with these bytes runs, and then its connection breaks
        self.is_silent = False
        threading.Thread(target=self._accept, args=(server_port,), daemon=True).start()

    def _accept(self, server_port):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server, doomed = socket.create_connection((HOST, server_port)), threading.Event()
                self._sockets += [client, server]
                for ends in [(client, server, doomed, True), (server, client, doomed, False)]:
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink, doomed, is_request):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and (is_request or not doomed.is_set()):
                if is_request and self.lose_reply_to and self.lose_reply_to in data:
                    self.lose_reply_to = None
                    doomed.set()
                if not self.is_silent:
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def close(self):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()
