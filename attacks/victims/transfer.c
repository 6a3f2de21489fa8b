// Whole reads and writes for the forking server.
#include "forking.h"

bool receive_all(int descriptor, void* data, size_t size) {
  while (size != 0) {
    long done = read(descriptor, data, size);
    if (done <= 0) return false;
    data = (char*)data + done;
    size -= done;
  }
  return true;
}

bool send_all(int descriptor, const void* data, size_t size) {
  while (size != 0) {
    long done = write(descriptor, data, size);
    if (done <= 0) return false;
    data = (const char*)data + done;
    size -= done;
  }
  return true;
}

bool tell(int descriptor, const char* text) { return send_all(descriptor, text, strlen(text)); }
