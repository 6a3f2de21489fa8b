"""A victim: its sources, and a dialogue that shows that a defense has not broken it."""

from pathlib import Path

from rewritelab.extend import SUPERVISED, Channel, Victim

PROMPT = b"greeter> "


def command(channel: Channel, text: bytes) -> None:
    channel.recvuntil(PROMPT)
    channel.send(text)


def benign_dialogue(channel: Channel) -> bool:
    command(channel, b"name 3\nAda")
    command(channel, b"card 3\n")
    card = channel.recv(3)
    command(channel, b"greet\n")
    greeting = channel.recvuntil(b"\n")
    command(channel, b"quit\n")
    return (card, greeting) == (b"Ada", b"hello, Ada\n")


VICTIM = Victim(
    "greeter",
    (Path(__file__).with_name("greeter.c"), *SUPERVISED),
    benign_dialogue,
    summary="keeps a name just below a function pointer",
)
