// Decodes x86_64 by the shape of the encoding, so that vector extensions need no table of their
// own.
//
// A `lock` prefix counts as an instruction, because glibc branches past it to the rest.
#include <algorithm>

#include "isa/bits.h"
#include "isa/x86_64/architecture.h"

namespace rewritelab::isa::x86_64 {
namespace {

// What follows each opcode.  .: nothing  x: invalid  m: ModRM  b, w: 1, 2 bytes  z: 2 or 4
// v: 2, 4 or 8  d: 4  o: an address  e: 3  B, Z: ModRM and b or z  t: ModRM, and more for `test`
constexpr std::string_view kOneByteShapes =
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "mmmmbzxxmmmmbzxx"
    "xxxxxxxxxxxxxxxx"
    "................"
    "xxxmxxxxzZbB...."
    "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm"
    "..........x....."
    "oooo....bz......"
    "bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..bx."
    "mmmmxxx.mmmmmmmm"
    "bbbbbbbbddxb...."
    "x.xx..tt......mm";
constexpr std::string_view kTwoByteShapes =
    "mmmmx.....x.xm.B"
    "mmmmmmmmmmmmmmmm"
    "mmmmxxxxmmmmmmmm"
    "......x.xxxxxxxx"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "BBBBmmm.mmxxmmmm"
    "dddddddddddddddd"
    "mmmmmmmmmmmmmmmm"
    "...mBmmm...mBmmm"
    "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmm";

constexpr size_t kLongest = 15;

class Parser {
 public:
  explicit Parser(ByteView bytes) : bytes_(bytes.first(std::min(bytes.size(), kLongest))) {}

  bool parse() {
    const char shape = read_opcode();
    if (shape == 'x') return false;
    if (shape == 'm' || shape == 'B' || shape == 'Z' || shape == 't') read_modrm();
    fields.immediate_size = immediate_size(shape);
    fields.immediate = take(fields.immediate_size);
    return fields.size <= bytes_.size();
  }

  Fields fields;

 private:
  uint8_t peek() const { return fields.size < bytes_.size() ? bytes_[fields.size] : 0; }
  uint8_t next() {
    const uint8_t byte = peek();
    ++fields.size;
    return byte;
  }
  int64_t take(int count) {
    uint64_t value = 0;
    for (int i = 0; i < count; ++i) value |= uint64_t{next()} << (8 * i);
    return count == 0 ? 0 : sign_extend(value, 8 * count);
  }

  uint8_t skip_prefixes() {
    for (;;) {
      const uint8_t byte = next();
      switch (byte) {
        case 0x66: fields.short_operand = true; break;
        case 0x67: fields.short_address = true; break;
        case 0xf3: fields.repeat = true; break;
        case 0x64:
        case 0x65: fields.segment = true; break;
        case 0x26:
        case 0x2e:
        case 0x36:
        case 0x3e:
        case 0xf0:
        case 0xf2: break;
        default:
          if ((byte & 0xf0) != 0x40) return byte;
      }
      fields.rex = (byte & 0xf0) == 0x40 ? byte : 0;
    }
  }

  char read_opcode() {
    const uint8_t first = fields.opcode = skip_prefixes();
    if (first == 0xc4 || first == 0xc5 || first == 0x62 || (first == 0x8f && (peek() & 0x18))) {
      return read_vector_opcode(first);
    }
    if (first != 0x0f) return kOneByteShapes[first];
    fields.map = 1;
    fields.opcode = next();
    if (fields.opcode != 0x38 && fields.opcode != 0x3a) return kTwoByteShapes[fields.opcode];
    fields.map = fields.opcode == 0x38 ? 2 : 3;
    fields.opcode = next();
    return fields.map == 2 ? 'm' : 'B';
  }

  // VEX, EVEX and XOP.
  char read_vector_opcode(uint8_t escape) {
    if (fields.rex != 0 || fields.short_operand || fields.repeat) return 'x';
    fields.vector = true;
    const uint8_t payload = next();
    fields.rex = ~payload >> 5 & (escape == 0xc5 ? 4 : 7);
    fields.map = escape == 0xc5 ? 1 : payload & (escape == 0x62 ? 7 : 31);
    fields.third = bits(~(escape == 0xc5 ? payload : next()), 6, 3);
    if (escape == 0x62) next();
    fields.opcode = next();
    if (escape == 0x8f) return fields.map > 10 ? 'x' : "BmZ"[fields.map - 8];
    switch (fields.map) {
      case 1: return fields.opcode == 0x77 ? '.' : kTwoByteShapes[fields.opcode] == 'B' ? 'B' : 'm';
      case 2: return 'm';
      case 3: return 'B';
      default: return escape == 0x62 && (fields.map == 5 || fields.map == 6) ? 'm' : 'x';
    }
  }

  void read_modrm() {
    const uint8_t modrm = next();
    const bool control_register = fields.map == 1 && !fields.vector && fields.opcode / 4 == 8;
    const int mode = control_register ? 3 : modrm >> 6;
    fields.has_modrm = true;
    fields.extension = bits(modrm, 5, 3);
    fields.reg = fields.extension | bit(fields.rex, 2) << 3;
    if (mode == 3) {
      fields.rm = (modrm & 7) | bit(fields.rex, 0) << 3;
      return;
    }
    fields.memory = true;
    uint8_t base = modrm & 7;
    if (base == 4) {
      const uint8_t sib = next();
      const Register index = bits(sib, 5, 3) | bit(fields.rex, 1) << 3;
      if (index != kRsp) fields.index = index;
      base = sib & 7;
    }
    const bool no_base = mode == 0 && base == 5;
    fields.rip_relative = no_base && (modrm & 7) == 5;
    if (!no_base) fields.base = base | bit(fields.rex, 0) << 3;
    fields.displacement_offset = fields.size;
    fields.displacement = take(mode == 1 ? 1 : mode == 2 || no_base ? 4 : 0);
  }

  int immediate_size(char shape) const {
    const int z = fields.short_operand && !fields.wide() ? 2 : 4;
    switch (shape) {
      case 'b':
      case 'B': return 1;
      case 'w': return 2;
      case 'e': return 3;
      case 'd': return 4;
      case 'z':
      case 'Z': return z;
      case 'v': return fields.wide() ? 8 : z;
      case 'o': return fields.short_address ? 4 : 8;
      case 't': return fields.extension >= 2 ? 0 : fields.opcode == 0xf6 ? 1 : z;
      default: return 0;
    }
  }

  ByteView bytes_;
};

class Classifier {
 public:
  Classifier(const Fields& fields, Instruction& instruction) : f_(fields), out_(instruction) {}

  void classify() {
    if (f_.map == 0) {
      one_byte();
    } else if (f_.map == 1 && !f_.vector) {
      two_byte();
    } else {
      out_.stores = f_.memory;
    }
    if (f_.immediate_size >= 4 && !has_target(out_.flow)) out_.literal = f_.immediate;
    if (f_.memory && !out_.padding) memory_operand();
  }

 private:
  void memory_operand() {
    const bool address_only = f_.map == 0 && f_.opcode == 0x8d;
    if (!address_only) out_.pointers = set_of(f_.base) | set_of(f_.index);
    if (f_.rip_relative) {
      out_.pc_relative = true;
      out_.field_offset = f_.displacement_offset;
      if (!address_only) out_.access = out_.end() + f_.displacement;
    } else if (!address_only && !f_.segment && f_.base == kNoRegister) {
      out_.access = f_.displacement;
    }
  }

  // Without REX, byte registers 4 to 7 are the second bytes of registers 0 to 3.
  Register whole(Register number, bool byte) const {
    return byte && f_.rex == 0 && number >= 4 && number < 8 ? number - 4 : number;
  }
  void write(Register number, bool byte = false) {
    out_.destination = whole(number, byte);
    out_.writes |= set_of(out_.destination);
  }
  void write_rm(bool byte = false) {
    if (f_.memory) {
      out_.stores = true;
    } else {
      write(f_.rm, byte);
    }
  }
  void operation(Operation kind, Register source, Register second, int64_t immediate = 0) {
    if (out_.destination == kNoRegister) return;
    out_.operation = kind;
    out_.source = source;
    out_.second = second;
    out_.immediate = immediate;
  }
  void transfer(Flow flow) {
    out_.flow = flow;
    out_.pc_relative = true;
    out_.target = out_.end() + f_.immediate;
  }
  void push() {
    out_.stack_change = f_.short_operand ? -2 : -8;
    out_.stores = true;
  }
  void pop() {
    out_.stack_change = f_.short_operand ? 2 : 8;
    operation(Operation::kLoad, kNoRegister, kNoRegister);
  }

  // add, or, adc, sbb, and, sub, xor and cmp, by `kind` in that order.
  void arithmetic(int kind, bool byte, bool to_reg, bool immediate) {
    if (kind == 7) return;
    if (to_reg) {
      write(f_.has_modrm ? f_.reg : kRax, byte);
    } else {
      write_rm(byte);
    }
    const Register self = out_.destination, other = to_reg ? f_.rm : f_.reg;
    if (kind == 6 && !immediate && !byte && other == self) {
      operation(Operation::kConstant, kNoRegister, kNoRegister);
    } else if (!f_.wide()) {
      return;
    } else if (kind == 4) {
      operation(Operation::kRoundDown, self, kNoRegister);
    } else if (immediate && (kind == 0 || kind == 5)) {
      operation(Operation::kAddImmediate, self, kNoRegister, kind ? -f_.immediate : f_.immediate);
    } else if (kind == 0 || kind == 5) {
      operation(kind ? Operation::kSubtract : Operation::kAdd, self, other);
    }
  }

  void load_address() {
    if (!f_.memory) out_.flow = Flow::kInvalid;
    write(f_.reg);
    if (f_.rip_relative) {
      operation(Operation::kConstant, kNoRegister, kNoRegister, out_.end() + f_.displacement);
    } else if (f_.index != kNoRegister) {
      operation(Operation::kAdd, f_.base, f_.index);
    } else if (f_.wide() && f_.base != kNoRegister) {
      operation(Operation::kAddImmediate, f_.base, kNoRegister, f_.displacement);
    }
    if (!f_.rip_relative) out_.literal = f_.displacement;
    // Some assemblers pad with `lea 0(%rsi), %rsi`.
    out_.padding =
        out_.operation == Operation::kAddImmediate && f_.base == f_.reg && f_.displacement == 0;
  }

  void move_immediate() {
    if (f_.short_operand) return;
    const int64_t value = f_.wide() ? f_.immediate : static_cast<uint32_t>(f_.immediate);
    operation(Operation::kConstant, kNoRegister, kNoRegister, value);
  }

  void group_ff() {
    switch (f_.extension) {
      case 0:
      case 1: return write_rm();
      case 2: out_.flow = Flow::kIndirectCall; break;
      case 4: out_.flow = Flow::kIndirectJump; break;
      case 6: return push();
      default: out_.flow = Flow::kInvalid;  // far transfers
    }
    out_.source = f_.rm;
  }

  void one_byte() {
    const uint8_t opcode = f_.opcode;
    const bool byte = (opcode & 1) == 0;
    switch (opcode) {
      case 0x00 ... 0x3f:
        // Two zero bytes are an `add`, but no compiler's.
        if (opcode == 0 && f_.size == 2 && out_.bytes[1] == 0) out_.flow = Flow::kInvalid;
        return arithmetic(opcode >> 3, byte, (opcode & 6) != 0, (opcode & 4) != 0);
      case 0x80 ... 0x83: return arithmetic(f_.extension, byte, false, true);
      case 0x50 ... 0x57:
      case 0x68:
      case 0x6a:
      case 0x9c: return push();
      case 0x58 ... 0x5f: write(f_.in_opcode()); return pop();
      case 0x8f: write_rm(); return pop();
      case 0x9d: return pop();
      case 0x63:
      case 0x69:
      case 0x6b: return write(f_.reg);
      case 0x70 ... 0x7f:
      case 0xe0 ... 0xe3: return transfer(Flow::kBranch);
      case 0x86:
      case 0x87: write(f_.reg, byte); return write_rm(byte);
      case 0x88:
      case 0x89:
        write_rm(byte);
        if (f_.wide()) operation(Operation::kAddImmediate, f_.reg, kNoRegister);
        return;
      case 0x8a:
      case 0x8b:
        write(f_.reg, byte);
        if (f_.memory) return operation(Operation::kLoad, kNoRegister, kNoRegister);
        if (f_.wide()) operation(Operation::kAddImmediate, f_.rm, kNoRegister);
        return;
      case 0x8d: return load_address();
      case 0x90 ... 0x97:
        if (f_.in_opcode() == kRax) {
          out_.padding = !f_.repeat;
        } else {
          write(kRax);
          write(f_.in_opcode());
        }
        return;
      case 0xa2 ... 0xa5:
      case 0xaa:
      case 0xab: out_.stores = true; return;
      case 0xb0 ... 0xb7: return write(f_.in_opcode(), true);
      case 0xb8 ... 0xbf: write(f_.in_opcode()); return move_immediate();
      case 0xc0:
      case 0xc1:
      case 0xd0 ... 0xd3: return write_rm(byte);
      case 0xc2:
      case 0xc3: out_.flow = Flow::kReturn; return;
      case 0xc6:
      case 0xc7:
        if (f_.extension == 7 && f_.rm == kRax) {  // xabort, xbegin
          if (!byte) transfer(Flow::kBranch);
          return;
        }
        if (f_.extension != 0) out_.flow = Flow::kInvalid;
        write_rm(byte);
        if (!byte) move_immediate();
        return;
      case 0xc8:  // enter
        write(kRbp);
        write(kRsp);
        out_.stores = out_.unusual = true;
        return;
      case 0xc9:  // leave
        write(kRbp);
        write(kRsp);
        return operation(Operation::kAddImmediate, kRbp, kNoRegister, 8);
      case 0xcc: out_.padding = true; [[fallthrough]];
      case 0xf4: out_.flow = Flow::kTrap; return;
      case 0xd8 ... 0xdf: out_.stores = f_.memory; return;
      case 0xe8: return transfer(Flow::kCall);
      case 0xe9:
      case 0xeb: return transfer(Flow::kJump);
      case 0xf6:
      case 0xf7:
        if (f_.extension == 2 || f_.extension == 3) write_rm(byte);
        return;
      case 0xfe:
        if (f_.extension > 1) out_.flow = Flow::kInvalid;
        return write_rm(true);
      case 0xff: return group_ff();
      case 0xca:  // far returns
      case 0xcb:
      case 0xcf: out_.flow = Flow::kInvalid; return;
      case 0x6c ... 0x6f:  // ports, segments, interrupts
      case 0x8c:
      case 0x8e:
      case 0xcd:
      case 0xd7:
      case 0xe4 ... 0xe7:
      case 0xec ... 0xef:
      case 0xf1:
      case 0xfa:
      case 0xfb: out_.stores = out_.unusual = true; return;
      default: return;
    }
  }

  void two_byte() {
    switch (f_.opcode) {
      case 0x05: out_.flow = Flow::kSyscall; return;
      case 0x0b:
      case 0xb9:
      case 0xff: out_.flow = Flow::kTrap; return;
      case 0x1e: out_.marker = f_.repeat && f_.extension == 7 && f_.rm == 2; return;  // endbr64
      case 0x1f: out_.padding = true; return;
      case 0x40 ... 0x4f:
      case 0xaf:
      case 0xb6 ... 0xb8:
      case 0xbc ... 0xbf: return write(f_.reg);
      case 0x80 ... 0x8f: return transfer(Flow::kBranch);
      case 0x90 ... 0x9f: return write_rm(true);
      case 0xa0:
      case 0xa8: return push();
      case 0xa1:
      case 0xa9: return pop();
      case 0xc8 ... 0xcf: return write(f_.in_opcode());
      case 0xf7: out_.stores = true; return;  // maskmov
      default: out_.stores = f_.memory;
    }
  }

  const Fields& f_;
  Instruction& out_;
};

// For each opcode that `skim` takes, the size of its immediate and these. Those after 0F come
// second.
constexpr uint8_t kPlain = 0x10, kHasModrm = 0x20, kTransfers = 0x40;
constexpr auto kSkimmed = [] {
  std::array<uint8_t, 512> table{};
  const auto add = [&](uint8_t kind, std::initializer_list<std::pair<int, int>> ranges) {
    for (const auto& [first, last] : ranges) {
      for (int opcode = first; opcode <= last; ++opcode) {
        const char shape = opcode < 256 ? kOneByteShapes[opcode] : kTwoByteShapes[opcode - 256];
        const bool has_modrm = shape == 'm' || shape == 'B' || shape == 'Z';
        const int size = shape == '.' || shape == 'm' ? 0 : shape == 'b' || shape == 'B' ? 1 : 4;
        if (shape != 'x') table[opcode] = kind | (has_modrm ? kHasModrm : 0) | size;
      }
    }
  };
  add(kPlain, {{0x01, 0x3f}, {0x50, 0x63}, {0x80, 0x8b}, {0x8d, 0x8d}, {0x90, 0x99}, {0xa8, 0xa9}});
  add(kPlain, {{0xb8, 0xc1}, {0xc6, 0xc7}, {0x110, 0x117}, {0x11f, 0x11f}, {0x128, 0x12f}});
  add(kPlain, {{0x140, 0x14f}, {0x190, 0x19f}, {0x1b6, 0x1b7}, {0x1be, 0x1bf}});
  add(kTransfers, {{0x70, 0x7f}, {0xe8, 0xe9}, {0xeb, 0xeb}, {0x180, 0x18f}});
  return table;
}();

}  // namespace

Skimmed skim(const uint8_t* bytes) {
  constexpr uint8_t kThreadSegment = 0x64, kReturn = 0xc3;
  const uint8_t* at = bytes + (bytes[0] == kThreadSegment);
  const uint8_t rex = (*at & 0xf0) == 0x40 ? *at++ : 0;
  const int opcode = *at == 0x0f ? 256 + *++at : *at;
  const uint8_t kind = kSkimmed[opcode];
  const auto size = static_cast<uint8_t>(++at - bytes + (kind & 7));
  if ((kind & kTransfers) != 0) {
    const Flow flow = opcode == 0xe8             ? Flow::kCall
                      : (opcode & 0x1fd) == 0xe9 ? Flow::kJump
                                                 : Flow::kBranch;
    return {size, flow, true, (kind & 4) != 0 ? load<int32_t>(at) : load<int8_t>(at)};
  }
  if ((kind & kHasModrm) == 0) {
    if (opcode == kReturn) return {size, Flow::kReturn};
    if (opcode == 0x105) return {size, Flow::kSyscall};
    const bool is_movabs = (opcode & 0x1f8) == 0xb8 && bit(rex, 3);
    return {static_cast<uint8_t>(kind == 0 ? 0 : size + (is_movabs ? 4 : 0))};
  }
  const int mode = at[0] >> 6, base = at[0] & 7;
  const bool is_relative = mode == 0 && base == 5, has_sib = mode != 3 && base == 4;
  if (opcode == 0x8d ? mode == 3 : opcode / 2 == 0xc6 / 2 && bits(at[0], 5, 3) != 0) return {};
  if (is_relative && opcode == 0x11f) return {};
  if (is_relative)
    return {static_cast<uint8_t>(size + 5), Flow::kNext, true, load<int32_t>(at + 1)};
  const bool is_long = mode == 2 || (has_sib && mode == 0 && (at[1] & 7) == 5);
  return {static_cast<uint8_t>(size + 1 + has_sib + (mode == 1) + (is_long ? 4 : 0))};
}

Fields fields_of(ByteView bytes) {
  Parser parser(bytes);
  parser.parse();
  return parser.fields;
}

Instruction decode(ByteView bytes, uint64_t address) {
  const Instruction invalid{
      .address = address, .bytes = bytes.data(), .size = 1, .flow = Flow::kInvalid};
  if (bytes.size() > 1 && bytes[0] == 0xf0) {
    return {.address = address, .bytes = bytes.data(), .size = 1, .prefix = true};
  }
  Parser parser(bytes);
  if (!parser.parse()) return invalid;
  const Fields& fields = parser.fields;
  Instruction instruction{
      .address = address, .bytes = bytes.data(), .size = static_cast<uint8_t>(fields.size)};
  Classifier(fields, instruction).classify();
  find_temporaries(fields, instruction);
  // Processors disagree on 16-bit branches, and a 32-bit instruction pointer cannot be moved.
  const bool cut_short = has_target(instruction.flow) ? fields.short_operand && !fields.wide()
                                                      : fields.rip_relative && fields.short_address;
  return instruction.flow == Flow::kInvalid || cut_short ? invalid : instruction;
}

}  // namespace rewritelab::isa::x86_64
