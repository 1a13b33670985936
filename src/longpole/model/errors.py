"""The one exception that Longpole raises for bad input or usage."""


class LongpoleError(Exception):
    """Names what is wrong, why, and what to do next."""

    def __init__(self, subject: object, cause: str, next_step: str) -> None:
        super().__init__(subject, cause, next_step)
        self.subject = str(subject)
        self.cause = cause
        self.next_step = next_step

    def __str__(self) -> str:
        return f"{self.subject}: {self.cause}. {self.next_step}."
