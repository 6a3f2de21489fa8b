// A call's arguments and result as text that holds no address, no padding and no process id.
//
// An argument gives one or more fields, parted by tabs. A field's first letter says what follows:
//
//   =  text to show           p  a quoted path or name    e  a quoted entry of an environment
//   g  a signal's number      s  a signal set, in hex     t  a timer's id
//   d  an open descriptor: its number, the serial number of its open file, and that file's path
//
// Long data is cut to a prefix, its size and a hash. A process is named by its lineage.
#pragma once

#include "emu/calls/table.h"

namespace rewritelab::emu {

// Whether it has a value only after the call.
bool is_written(Type type);

class RecordedValues {
 public:
  // Before any of that thread's values.
  void meet(Thread& thread);
  std::string argument(Thread& thread, size_t index, Result result);
  std::string result(Thread& thread, Result result);

 private:
  std::string value(Thread& thread, Type type, uint64_t value);
  std::string pointed_to(Thread& thread, size_t index, Result result);
  std::string operand(Thread& thread, size_t index);
  std::string descriptor(Thread& thread, int number) const;
  std::string process(Thread& thread, int id);

  std::map<int, std::string> lineages_;         // by id, also of the dead
  std::map<std::string, std::string> streams_;  // "stdin" and so on, by path
};

}  // namespace rewritelab::emu
