"""Options in messages whose values keep a given spelling, which `messages.option` would change."""

from leastwise.messages import Mention, Message


class _VerbatimMention(Mention):
    """An option whose value is already text that suits both a shell and Python."""

    @property
    def flag(self) -> str:
        return f"{Mention(self.name).flag} {self.value}"

    @property
    def keyword(self) -> str:
        return f"{self.name}={self.value}"


def verbatim_option(name: str, text: str) -> Message:
    """A message that is one option with its value as `text`, such as a name in quotes."""
    return Message(_VerbatimMention(name, text))
