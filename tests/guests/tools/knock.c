// `knock tcp PORT`, `knock path NAME` or `knock abstract NAME` says whether a socket on this
// machine takes a connection.
#include <errno.h>
#include <netinet/in.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  int result;
  if (strcmp(argv[1], "tcp") == 0) {
    const struct sockaddr_in address = {
        AF_INET, htons(strtol(argv[2], NULL, 10)), {htonl(INADDR_LOOPBACK)}};
    result = connect(socket(AF_INET, SOCK_STREAM, 0), (const void*)&address, sizeof address);
  } else {
    struct sockaddr_un address = {AF_UNIX};
    strncpy(address.sun_path + (strcmp(argv[1], "abstract") == 0), argv[2], 100);
    const socklen_t size = offsetof(struct sockaddr_un, sun_path) + strlen(argv[2]) + 1;
    result = connect(socket(AF_UNIX, SOCK_STREAM, 0), (const void*)&address, size);
  }
  puts(result == 0 ? "connected" : strerror(errno));
  return 0;
}
