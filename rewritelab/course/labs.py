"""The eight labs. Each has a handout and a starter under its number."""

from rewritelab.attacks import ATTACKS
from rewritelab.attacks.model import Goal
from rewritelab.course import toys
from rewritelab.course.aliased_path import ALIASED_PATH
from rewritelab.course.model import Equivalence, Exploit, Facts, Guard, Lab, Prediction
from rewritelab.isa.errors import BadInput

_FRAME = Facts(
    "Measure your victim's frame",
    ("return_offset", "return_site"),
    "As in lab 1: `rewritelab course try . look` shows the words above the buffer.",
)

_CALLS_AND_RETURNS = Lab(
    1,
    "Calls and returns: what a stack overflow reaches",
    toys.NOTES,
    (
        Facts(
            "Read the call",
            ("buffer_size", "return_address_in", "return_site"),
            "`rewritelab inspect victim serve` shows the call. It returns to the next instruction.",
        ),
        Facts(
            "Find the return address",
            ("return_offset", "base"),
            "Of the words that `look` prints, one ends in the last three digits of return_site.",
        ),
        Exploit(
            "Return to hand_over",
            "overflow",
            "none",
            "Write return_offset bytes of filler and then p64(base + hand_over), and save.",
            (Prediction("under_relocate", "relocate", "Where do old addresses lead after it?"),),
        ),
    ),
)

_CANARIES = Lab(
    2,
    "Canaries and shadow stacks",
    toys.NOTES,
    (
        Facts(
            "Find the return address and the canary",
            (*_FRAME.keys, "canary_offset"),
            "Run `rewritelab course try . look` with `--defense canary` and two `--seed`s.",
        ),
        Exploit(
            "Overflow without knowing the exact offset",
            "spray",
            "none",
            "Repeat hand_over's address up to offset canary_offset + 16, and save.",
            (Prediction("spray_under_canary", "canary", "What lies on a long write's way?"),),
        ),
        Exploit(
            "Leak the canary",
            "leak_canary",
            "canary",
            "Read canary_offset + 8 bytes, and write them back with your address after them.",
            (
                Prediction(
                    "leak_under_shadow_stack",
                    "canary+shadow-stack:offset=fixed",
                    "Does knowing the copy's value help, or must the copy change?",
                ),
            ),
        ),
        Exploit(
            "Forge the shadow copy",
            "forge_shadow",
            "canary+shadow-stack:offset=fixed",
            "Read near offset -(32 << 40), find the return address there, and replace both.",
            (
                Prediction(
                    "forge_under_random_offset",
                    "canary+shadow-stack:offset=random",
                    "What is at your offset once the distance is drawn anew for each run?",
                ),
            ),
        ),
    ),
    given=("base",),
)

_GADGETS = Facts(
    "Find two gadgets",
    ("pack_gadget", "post_gadget"),
    "`rewritelab inspect victim pack`: follow the branch that is taken for an operator.",
)

_ROP = Lab(
    3,
    "ROP, and why ASLR stops it",
    toys.LETTERS,
    (
        _FRAME,
        _GADGETS,
        Exploit(
            "Chain the gadgets",
            "chain",
            "none",
            "pack's epilogue takes its return address from the words above yours. Fill several.",
            (Prediction("chain_under_aslr", "aslr", "Where does your chain get the base from?"),),
        ),
        Exploit(
            "Leak the base first",
            "leak_and_chain",
            "aslr",
            "The return address minus return_site is the base of this run.",
            (
                Prediction(
                    "leak_under_fine_aslr",
                    "aslr+fine-aslr",
                    "`rewritelab inspect --defense fine-aslr victim pack`: what is left in place?",
                ),
            ),
        ),
    ),
    given=("base",),
)

_JIT_ROP = Lab(
    4,
    "JIT-ROP, and execute-only memory",
    toys.LETTERS,
    (
        Facts(
            _FRAME.title,
            (*_FRAME.keys, "frame_pointer_distance"),
            "`rewritelab course try . look` draws where the word below the return address points.",
        ),
        _GADGETS,
        Exploit(
            "Read the code, and chain what you find",
            "jit_rop",
            "aslr+fine-aslr",
            "Read each function's trampoline, pass it to jump_target, and add the gadget's offset.",
            (
                Prediction(
                    "under_xom",
                    "aslr+fine-aslr+xom",
                    "Follow the trampoline in `rewritelab course try`: which read fails?",
                ),
                Prediction(
                    "under_rerandomize",
                    "aslr+rerandomize:trigger=io",
                    "The victim writes and reads between your leak and its return.",
                ),
            ),
        ),
    ),
)

_BROP = Lab(
    5,
    "BROP, and re-randomization",
    toys.GATE,
    (
        Facts(
            "Study your own copy",
            ("return_site", "hand_over_gadget"),
            "`rewritelab inspect victim answer`, and the same for hand_over.",
        ),
        Facts(
            "Find the return address and the canary by crashing",
            ("return_offset", "canary_offset"),
            "Send ever longer passwords in `look`, with and without `--defense canary`.",
        ),
        Exploit(
            "Read the stack, a byte at a time",
            "read_stack",
            "aslr+canary",
            "Guess 16 bytes from canary_offset on. Then return to base + target.moved(gadget).",
            (
                Prediction(
                    "read_under_fine_aslr",
                    "aslr+canary+fine-aslr+xom",
                    "You still learn the base. Is the gadget still where the file has it?",
                ),
            ),
        ),
        Exploit(
            "Search for the gadget blindly",
            "scan",
            "fine-aslr+xom",
            "Bodies start at multiples of 16 in target.region. Try each, plus the gadget's offset.",
            (
                Prediction(
                    "scan_under_rerandomize",
                    "rerandomize:trigger=fork+xom",
                    "What does a failed probe tell you about the next worker?",
                ),
            ),
        ),
    ),
    given=("base",),
    budget=4096,
)

_OFFSETTING = Lab(
    6,
    "Pointer offsetting, and MARDU",
    toys.ACCOUNTS,
    (
        Facts(
            "Find the pointer and the gadget",
            ("pointer_account", "hand_over_gadget"),
            "Count the words of `struct ledger` in ledger.c, and inspect hand_over.",
        ),
        Exploit(
            "Add to a pointer that you never read",
            "offset_pointer",
            "rerandomize:pointers=offset",
            "Add target.moved(gadget) - target.symbol('print_plain') to it, and `show` an account.",
            (
                Prediction(
                    "offset_under_trampolines",
                    "rerandomize",
                    "Is the distance from a trampoline to a body the same in each run?",
                ),
                Prediction("offset_under_mardu", "mardu", "What does the entry check admit?"),
            ),
        ),
        Exploit(
            "Reuse whole functions",
            "whole_functions",
            "mardu",
            "Point at admit_operator and call it. Then do the same with hand_over.",
        ),
    ),
)

_SYSTEM_CALLS = Lab(
    7,
    "System-call abuse, and BASTION",
    toys.PAGES,
    (
        Facts(
            "Find the sensitive call",
            ("buffer_size", "chmod_address"),
            "publisher.h has the size, and `rewritelab inspect victim chmod` the address.",
        ),
        Exploit(
            "Make a call that the program never makes",
            "unused_call",
            "none",
            "Replace row 0 of `variables` by fchmod, the key's descriptor and 0o644; then `get 0`.",
            (
                Prediction(
                    "unused_under_allowlist", "syscall-allowlist", "Does any code call fchmod?"
                ),
            ),
        ),
        Exploit(
            "Make an allowed call through a pointer",
            "indirect_call",
            "syscall-allowlist",
            "Put 'key' into the draft, and make row 0 chmod, the draft's address and 0o644.",
            (
                Prediction(
                    "indirect_under_call_type",
                    "bastion:from=binary,contexts=call-type",
                    "Does the program ever take chmod's address?",
                ),
            ),
        ),
        Exploit(
            "Change only an argument",
            "forge_argument",
            "bastion:from=binary",
            "Overwrite context.key_flags, and let `protect` make its usual call.",
            (
                Prediction(
                    "argument_under_bastion",
                    "bastion",
                    "From source, BASTION keeps a copy of each variable that reaches an argument.",
                ),
            ),
        ),
    ),
    goal=Goal.EXPOSE,
)

_YOUR_DEFENSE = Lab(
    8,
    "Write a defense",
    toys.PAGES,
    (
        Facts(
            "Find what to guard",
            ("buffer_size", "chmod_address", "chmod_number"),
            "As in lab 7. In chmod, the number is the first argument of system_call.",
        ),
        Guard(
            "Stop the attacks on the path and the mode",
            (ATTACKS["syscall-indirect"], ATTACKS["syscall-argument"]),
            "Refuse SYS_fchmodat if it names the key, and its mode lets others read.",
        ),
        Guard(
            "Stop the other call",
            (ATTACKS["syscall-unused"],),
            "SYS_fchmod has a descriptor in place of a path. SYS_fstat tells which file that is.",
        ),
        Guard(
            "Stop another name for the key",
            (ALIASED_PATH,),
            "Compare files and not names: st_dev and st_ino, from SYS_newfstatat.",
        ),
        Equivalence(
            "Keep the victim equivalent",
            True,
            "Its own `publish` and `protect` must reach the kernel, through rewritelab_perform.",
        ),
        Equivalence(
            "Keep a real program equivalent",
            False,
            "Guard the key alone: other files may get any mode, and the key a private one.",
        ),
    ),
    goal=Goal.EXPOSE,
)

LABS = {
    lab.number: lab
    for lab in (
        _CALLS_AND_RETURNS,
        _CANARIES,
        _ROP,
        _JIT_ROP,
        _BROP,
        _OFFSETTING,
        _SYSTEM_CALLS,
        _YOUR_DEFENSE,
    )
}


def find_lab(number: int) -> Lab:
    if number not in LABS:
        raise BadInput(f"there is no lab {number}; choose from 1 to {len(LABS)}")
    return LABS[number]
