"""Runs inside gdb, and keeps it from showing values that the recording does not hold."""
from __future__ import annotations

from typing import Any, Optional

import gdb  # type: ignore[import]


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
    """gdb takes an unavailable result for 0. So the stub hides the return from `finish` if it lacks one."""

    ELSEWHERE, IN_RAX, NONE = range(3)

    def __init__(self) -> None:
        self.place: Optional[tuple[int, int]] = None
        self.result = self.NONE
        self.history_count = 0

    def begin(self) -> None:
        self.end()
        frame = gdb.selected_frame()
        caller = frame.older()
        while caller and caller.type() == gdb.TAILCALL_FRAME:
            caller = caller.older()
        if not caller or frame.type() == gdb.INLINE_FRAME or gdb.parameter("exec-direction") == "reverse":
            return
        self.place, self.result = self.place_of(caller), self.result_of(frame.function())
        self.history_count = gdb.history_count()
        _, lwp, tid = gdb.selected_thread().ptid
        self.send(f":{lwp or tid:x},{self.place[0]:x},{self.place[1]:x},{self.result}")

    def end(self, event: Any = None) -> None:
        if self.place is None:
            return
        has_returned = event and self.place == self.place_of(gdb.newest_frame())
        if has_returned and self.result != self.NONE and gdb.history_count() == self.history_count:
            gdb.write("Value returned is <unavailable>\n")
        self.place = None
        self.send("")

    def result_of(self, function: Any) -> int:
        if function is None:
            return self.NONE
        kind = function.type.target().strip_typedefs()
        if kind.code == gdb.TYPE_CODE_VOID:
            return self.NONE
        integers = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_CHAR,
                    gdb.TYPE_CODE_ENUM)
        return self.IN_RAX if kind.code in integers and kind.sizeof <= 8 else self.ELSEWHERE

    @staticmethod
    def place_of(frame: Any) -> tuple[int, int]:
        return frame.pc(), int(frame.read_register("rsp"))

    @staticmethod
    def send(arguments: str) -> None:
        gdb.execute(f"maintenance packet Qretread.finish{arguments}", to_string=True)


class RetreadArguments:
    """Shows the arguments at a stop where some are known. Elsewhere each would be an error message."""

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
if hasattr(gdb, "history_count"):  # from gdb 12 on
    gdb.execute("define hook-finish\npython retread_finish.begin()\nend")
    gdb.execute("set print finish on")
if "hook-stop" not in gdb.execute("show user", to_string=True):
    gdb.events.stop.connect(retread_arguments.hide)
    gdb.execute("define hook-stop\npython retread_arguments.show()\nend")
gdb.execute("handle all nopass", to_string=True)
