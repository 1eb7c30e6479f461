"""Refit the stand-ins to the imported logs, and validate them. Run it with `make fit`."""

from escape_room import EscapeRoomError
from escape_room.validity import validation

print("Fitting, and playing the validation. This takes a few minutes.", flush=True)
try:
    validation.refit()
except EscapeRoomError as error:
    raise SystemExit(str(error)) from None
print(validation.summary(validation.shipped()))
