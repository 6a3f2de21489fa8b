# Starts nginx as a daemon, fetches its page, and stops it. For the emulator only, whose loopback
# address is the run's own.
set -e
/usr/sbin/nginx -p "$PWD" -c nginx.conf -e stderr
python3 -BSc '
import _socket, sys
client = _socket.socket()
client.connect(("127.0.0.1", 8080))
client.sendall(b"GET / HTTP/1.0\r\n\r\n")
while piece := client.recv(65536):
    sys.stdout.buffer.write(piece)
'
kill -QUIT "$(cat nginx.pid)"
while [ -e nginx.pid ]; do sleep 0.1; done
