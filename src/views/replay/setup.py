"""Runs inside gdb, and keeps it from showing values that the recording does not hold."""
from typing import Any, Optional

import gdb  # type: ignore[import, unused-ignore]


class RetreadStackAddress:
    """A pretty-printer for addresses in the stand-in stack, which the program never had. See stand_in.h."""

    def to_string(self) -> str:
        return "<unavailable>"

    @staticmethod
    def find(value: Any) -> Optional["RetreadStackAddress"]:
        kind = value.type.strip_typedefs()
        try:
            if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
                value = value.address
            elif kind.code not in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_INT) or kind.sizeof != 8:
                return None
            return RetreadStackAddress() if int(value) >> 48 == 0x57ac else None
        except (gdb.error, TypeError):
            return None


class RetreadFinish:
    """gdb takes an unavailable result for 0. So the stub hides the return from `finish`, unless it has the result."""

    def __init__(self) -> None:
        self.place: Optional[tuple[int, int]] = None
        self.values = 0

    def begin(self) -> None:
        self.end()
        frame = gdb.selected_frame()
        if frame.type() == gdb.INLINE_FRAME or gdb.parameter("exec-direction") == "reverse":
            return
        caller, function = frame.older(), frame.function()
        while caller and caller.type() == gdb.TAILCALL_FRAME:
            caller = caller.older()
        result = function and function.type.target().strip_typedefs()
        if not caller or not result or result.code == gdb.TYPE_CODE_VOID:
            return
        is_in_rax = result.sizeof <= 8 and result.code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_BOOL,
                                                           gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_ENUM)
        _, lwp, tid = gdb.selected_thread().ptid
        self.place = self.place_of(caller)
        self.values = gdb.history_count()
        self.send(f":{lwp or tid:x},{self.place[0]:x},{self.place[1]:x},{is_in_rax:d}")

    def end(self, event: Any = None) -> None:
        if self.place is None:
            return
        if type(event) is gdb.StopEvent and self.place == self.place_of(gdb.newest_frame()) and \
                gdb.history_count() == self.values:
            gdb.write("Value returned is <unavailable>\n")
        self.place = None
        self.send("")

    @staticmethod
    def place_of(frame: Any) -> tuple[int, int]:
        return frame.pc(), int(frame.read_register("rsp"))

    @staticmethod
    def send(arguments: str) -> None:
        gdb.execute(f"maintenance packet Qretread.finish{arguments}", to_string=True)


class RetreadArguments:
    """Shows the arguments at a stop where the recording holds them. Elsewhere each would be an error message."""

    def __init__(self) -> None:
        self.are_shown = False

    def show(self) -> None:
        try:
            frame = gdb.newest_frame()
            block = frame.block()
            while not block.function:
                block = block.superblock
            values = [symbol.value(frame).format_string() for symbol in block if symbol.is_argument]
        except (RuntimeError, AttributeError):
            return
        if gdb.parameter("print frame-arguments") == "none" and any(value[:1] != "<" for value in values):
            self.are_shown = True
            gdb.execute("set print frame-arguments scalars")

    def hide(self, event: Any) -> None:
        if self.are_shown:
            gdb.execute("set print frame-arguments none")
        self.are_shown = False


retread_finish, retread_arguments = RetreadFinish(), RetreadArguments()
gdb.pretty_printers.insert(0, RetreadStackAddress.find)
gdb.events.stop.connect(retread_finish.end)
gdb.execute("define hook-finish\npython retread_finish.begin()\nend")
gdb.execute("set print finish on")
if "hook-stop" not in gdb.execute("show user", to_string=True):
    gdb.events.stop.connect(retread_arguments.hide)
    gdb.execute("define hook-stop\npython retread_arguments.show()\nend")
gdb.execute("handle all nopass", to_string=True)
