"""The files and arguments that the corpus works on."""

import json
import os
import random
import shutil

from tests.support.toolchains import GUESTS

SCRIPT = """
trap 'echo trapped' USR1; kill -USR1 $$
down() { if [ "$1" -gt 0 ]; then down $(($1 - 1)); else echo bottom; fi; }
down 40
i=0
while [ $i -lt 300 ] && read -r word number; do
  case $word in w1*) printf '%s %x\\n' "${word#w}" "$number" ;; *7) (echo "$word") ;; esac
  i=$((i + 1))
done
"""
_LEAVES = [f"tree/branch-{n % 9}/leaf-{n}" for n in range(200)]
ARGUMENTS = {
    "{copies}": [f"copy-{n}" for n in range(150)],
    "{files}": _LEAVES,
    "{folders}": [f"new/{n % 7}/{n % 11}/{n}" for n in range(150)],
    "{numbers}": [str(n**5 + 1) for n in range(300)],
    "{text}": ["".join(f"w{n} {n * n} " for n in range(150))],
}


def write_inputs(folder):
    """Fills the folder, and gives the contents of `words`."""
    choose = random.Random(1).randrange
    words = "".join(f"w{choose(999)} {choose(10**6)}\n" for _ in range(5000))
    numbers = range(400)
    texts = {
        "words": words,
        "sorted": "".join(sorted(words.splitlines(keepends=True)[:500])),
        "spaced": "".join(sorted(words.replace(" ", "  ").splitlines(keepends=True)[:500])),
        "large": words * 16,
        "large-copy": words * 16,
        "dates": "".join(f"2001-02-03 04:05 UTC + {n * 37} days\n" for n in numbers),
        "colors": "".join(f".type{n} 01;{30 + n % 8}\n" for n in range(2000)),
        **{leaf: words[:size] for size, leaf in enumerate(_LEAVES)},
        "keywords": "".join(f"key{n * n}\n" for n in range(60)),
        "tree/inner/inner-file": words,
        "script.sh": SCRIPT,
        "source.c": "".join(f"int f{n}(int a){{if(a)return {n};else{{a++;}}}}\n" for n in numbers),
        "numbers.bc": "scale = 120; 4 * a(1); e(3)\nquit\n",
        "data.json": json.dumps([{"n": n} for n in numbers]),
        "data.xml": "<all>" + "".join(f'<item n="{n}"/>' for n in numbers) + "</all>",
        "macros.m4": "define(`up', `ifelse($1, 300, , `eval($1 * $1) up(incr($1))')')up(0)\n",
        "rules.mk": f"all: $(addsuffix .o,{' '.join(map(str, numbers))})\n%.o:\n\techo $@\n",
        "build.ninja": "rule r\n command = cc $out\n"
        + "".join(f"build o{n}: r\n" for n in numbers),
        "code.asm": "bits 64\n%assign n 0\n%rep 300\nlea rax, [rbx + n]\n%assign n n+9\n%endrep\n",
        "scanner.re": '/*!re2c\n[a-z]+ "." [0-9]{2,9} { a(); }\n"if" { b(); }\n* { c(); }\n*/\n',
    }
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name in ("work.lua", "work.sql"):
        shutil.copy(GUESTS / "debian" / name, folder)
    for path in folder.rglob("*"):
        os.utime(path, (1e9, 1e9))
    return words.encode()
