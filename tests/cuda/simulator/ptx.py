"""Translating PTX, the assembly language that NVRTC emits, into C++.

Each instruction becomes one call of a function in `native/instructions.h`, and each register a
variable. Between two branches, the instructions add their cost to the launch's `work`.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

DYNAMIC_SHARED_OFFSET = 128 * 1024
_GAP = 1024  # between shared arrays, so that an overrun of one does not land in the next

_IGNORED = re.compile(
    r"//[^\n]*|^\s*\.(?:version|target|address_size|loc|file|pragma)\b[^\n]*", re.MULTILINE
)
_LINKAGE = r"\s*(?:\.(?:visible|weak|extern)\s+)*"
_FUNCTION = re.compile(
    _LINKAGE + r"\.(?P<kind>entry|func)\s*(?:\((?P<results>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<tuning>[^{;]*)(?P<end>[{;])"
)
_VARIABLE = re.compile(
    _LINKAGE + r"\.(?P<space>\w+)\s+(?:\.align\s+\d+\s+)?\.[a-z](?P<bits>\d+)\s+(?P<name>[\w$]+)"
    r"(?:\[(?P<length>\d*)\])?\s*(?:=(?P<values>[^;]*))?"
)
_STATEMENT = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+)\s*:(?!:)|(?P<text>[^;]*);)")
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")
_TYPE = re.compile(r"[usbf](?:8|16|32|64)|pred")
_SPECIAL_REGISTERS = {
    f"%{register}.{axis}": f"{function}().{axis}"
    for register, function in [
        ("tid", "thread_index"),
        ("ntid", "block_size"),
        ("ctaid", "block_index"),
        ("nctaid", "grid_size"),
    ]
    for axis in "xyz"
} | {"%laneid": "u32(lane())", "WARP_SZ": "32"}
# Rounding to nearest is C++'s own, approximations may be exact, and there are no caches.
_WITHOUT_EFFECT = {"rn", "approx", "full", "uni", "sync", "aligned", "cta", "gl", "gpu", "sys"}
_OPERATIONS = {"fma": 2} | dict.fromkeys(
    ("add", "sub", "mul", "div", "min", "max", "rcp", "sqrt", "rsqrt", "ex2", "lg2"), 1
)


@dataclass
class Entry:
    """A kernel, as the driver sees it."""

    parameter_sizes: list
    max_threads: int
    shared: dict = field(default_factory=dict)  # the offset and size of each array that it uses


@dataclass(frozen=True)
class Instruction:
    name: str
    modifiers: list
    types: list
    operands: list

    @classmethod
    def parse(cls, text):
        opcode, *rest = text.split(None, 1)
        name, *suffixes = opcode.replace("::cta", "").split(".")
        types = [suffix for suffix in suffixes if _TYPE.fullmatch(suffix)]
        modifiers = [suffix for suffix in suffixes if suffix not in {*types, *_WITHOUT_EFFECT}]
        operands = [operand.strip() for operand in _OPERAND.findall("".join(rest))]
        return cls(name, modifiers, types, operands)

    @property
    def cost(self):
        """What one thread adds to each field of `Work`."""
        cost = Counter(instructions=1)
        if self.name in _OPERATIONS and self.types[-1] in ("f32", "f64"):
            cost[f"float{self.types[-1][1:]}_operations"] = _OPERATIONS[self.name]
        if self.name in ("ld", "st", "atom", "red") and self.space in ("global", None):
            count = max(len(_items(operand)) for operand in self.operands)
            cost["global_bytes"] = count * int(self.types[-1][1:]) // 8
        return cost

    @property
    def space(self):
        spaces = ("global", "shared", "local", "param", "const")
        return next((space for space in spaces if space in self.modifiers), None)


class Translation:
    """One module: its `source` in C++, its `entries`, and whether its threads ever meet."""

    def __init__(self, ptx):
        self.entries, self.constants = {}, bytearray()
        self.threads_meet = False
        self._lines, self._unpaid = [], Counter()
        self._addresses = {}  # of each variable, as a C++ expression
        self._shared, self._shared_in_use, self._jump_tables = {}, {}, {}
        self._text, self._at = _IGNORED.sub("", ptx).rstrip(), 0
        while self._at < len(self._text):
            if head := self._take(_FUNCTION):
                self._function(head)
            else:
                self._declare(self._take(_STATEMENT)["text"])
        constants = ",".join(map(str, self.constants or [0]))
        self.source = "\n".join(
            [
                '#include "instructions.h"',
                "namespace ptx {",
                f'extern "C" {{ alignas(16) u8 constants[] = {{{constants}}}; }}',
                *self._lines,
                "}",
            ]
        )

    def _take(self, pattern):
        if found := pattern.match(self._text, self._at):
            self._at = found.end()
        return found

    def _function(self, head):
        """A function gets the address of each result and parameter."""
        parameters = list(_VARIABLE.finditer(f"{head['results']} {head['parameters']}"))
        names = [_identifier(parameter["name"]) for parameter in parameters]
        self._addresses |= {p["name"]: name for p, name in zip(parameters, names, strict=True)}
        if head["kind"] == "entry":
            self._lines.append(f'extern "C" void {head["name"]}_entry(u64* parameters) {{')
            self._lines += [f"u64 {name} = parameters[{i}];" for i, name in enumerate(names)]
            bounds = re.search(r"\.maxntid([\d,\s]+)", head["tuning"])
            most = math.prod(map(int, bounds[1].split(","))) if bounds else 1024
            entry = self.entries[head["name"]] = Entry(list(map(_size, parameters)), most)
            self._shared_in_use = entry.shared
        else:
            signature = f"static void {_identifier(head['name'])}"
            signature += f"({', '.join(f'u64 {name}' for name in names)})"
            if head["name"] in ("__assertfail", "vprintf"):
                self._lines.append(f'{signature} {{ fail("{head["name"]} was called"); }}')
            else:
                self._lines.append(signature + head["end"])
            self._shared_in_use = {}
        if head["end"] == "{":
            self._body()

    def _body(self):
        depth = 1
        while depth:
            statement = self._take(_STATEMENT)
            if statement["brace"]:
                depth += 1 if statement["brace"] == "{" else -1
                self._lines.append(statement["brace"])
            elif statement["label"]:
                self._pay()
                label = statement["label"]
                self._lines.append(f"{_identifier(label)}:;")
            elif statement["text"].startswith(".branchtargets"):
                self._jump_tables[label] = statement["text"].replace(",", " ").split()[1:]
            elif statement["text"].startswith("."):
                self._declare(statement["text"])
            elif statement["text"]:
                self._execute(statement["text"])

    def _declare(self, text):
        if registers := re.match(r"\.reg\s*\.\w+\s+(.*)", text, re.DOTALL):
            for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", registers[1]):
                names = [f"{name}{i}" for i in range(int(count))] if count else [name]
                self._lines.append(f"Register {', '.join(map(_identifier, names))};")
            return
        variable = _VARIABLE.fullmatch(text)
        if variable is None:
            raise NotImplementedError(f"The simulator cannot read the PTX {text!r}.")
        name, size = variable["name"], _size(variable)
        if variable["space"] == "shared":
            offset = DYNAMIC_SHARED_OFFSET
            if variable["length"] != "":
                end = max(map(sum, self._shared.values()), default=0)
                offset = (end // _GAP + 2) * _GAP
                self._shared[name] = offset, size
            self._addresses[name] = str(offset)
        elif variable["space"] in ("global", "const"):
            self._addresses[name] = f"u64(constants + {len(self.constants)})"
            width = int(variable["bits"]) // 8
            values = map(_number, _items(variable["values"].strip()) if variable["values"] else ())
            content = b"".join(value.to_bytes(8, "little")[:width] for value in values)
            self.constants += content.ljust(-(-size // 16) * 16, b"\0")
        else:
            self._addresses[name] = f"u64({_identifier(name)})"
            self._lines.append(f"alignas(16) char {_identifier(name)}[{size}];")

    def _pay(self):
        self._lines += [f"work.{name} += {count};" for name, count in self._unpaid.items()]
        self._unpaid.clear()

    def _execute(self, text):
        guard = ""
        if text.startswith("@"):
            predicate, text = text[1:].split(None, 1)
            guard = f"if (pred({self._value(predicate)})) "
        instruction = Instruction.parse(text)
        self._unpaid += instruction.cost
        if instruction.name in ("bra", "brx", "ret"):
            self._pay()
        self.threads_meet |= instruction.name in ("bar", "barrier", "shfl", "vote")
        self._lines.append(f"{guard}{{ {self._statement(instruction)} }}")

    def _statement(self, instruction):
        operands = instruction.operands
        match instruction.name:
            case "ret":
                return "return;"
            case "bra":
                return f"goto {_identifier(operands[0])};"
            case "brx":
                labels = enumerate(self._jump_tables[operands[1]])
                cases = " ".join(f"case {i}: goto {_identifier(label)};" for i, label in labels)
                return f"switch (u32({self._value(operands[0])})) {{ {cases} }}"
            case "call":
                [function] = [operand for operand in operands if operand[0] != "("]
                names = [name for part in operands if part[0] == "(" for name in _items(part)]
                return f"{_identifier(function)}({', '.join(map(self._addresses.get, names))});"
            case "ld" | "st" | "atom" | "red":
                return self._access(instruction)
            case "mov" if "{" in "".join(operands):
                return self._repack(instruction)
            case "cvta" if instruction.space != "shared":  # the other spaces are the host's
                return f"{_identifier(operands[0])} = {self._value(operands[1])};"
        return self._computation(instruction)

    def _computation(self, instruction):
        name, types, operands = instruction.name, instruction.types, instruction.operands
        name = {"barrier": "bar"}.get(name, name) + "_" * (name in ("and", "or", "xor", "not"))
        function = "_".join([name, *(m for m in instruction.modifiers if m != "ftz")])
        if not types:
            return f"{function}({', '.join(map(self._value, operands))});"
        flushes = "ftz" in instruction.modifiers
        inputs = [self._value(operand) for operand in operands[1:]]
        if flushes and types[-1] == "f32":
            inputs = [f"flushed({value})" for value in inputs]
        call = f"{function}<{', '.join(types)}>({', '.join(inputs)})"
        result, *in_range = map(_identifier, operands[0].split("|"))
        if name == "shfl":
            flag = "".join(f" {register} = out.in_range;" for register in in_range)
            return f"auto out = {call}; {result} = out.value;{flag}"
        if in_range:
            raise NotImplementedError(f"The simulator gives {name} one result only.")
        if flushes and types[0] == "f32" and name != "setp":
            return f"{result} = {call}; {result} = flushed({result});"
        return f"{result} = {call};"

    def _access(self, instruction):
        name, operands, kind = instruction.name, instruction.operands, instruction.types[-1]
        at = next(i for i, operand in enumerate(operands) if operand[0] == "[")
        base, _, offset = operands[at][1:-1].partition("+")
        address = f"u64({self._value(base.strip())}) + {_number(offset or '0')}u"
        if instruction.space == "shared":
            address = f"in_shared({address})"
        site = 0 if instruction.space in ("param", "local") else len(self._lines)
        results = [_identifier(item) for operand in operands[:at] for item in _items(operand)]
        inputs = [self._value(item) for operand in operands[at + 1 :] for item in _items(operand)]
        arguments = ", ".join([str(site), address, *(results if name == "ld" else inputs)])
        if name in ("ld", "st"):
            return f"{'load' if name == 'ld' else 'store'}<{kind}>({arguments});"
        call = f"atom_{instruction.modifiers[-1]}<{kind}>({arguments});"
        return " = ".join([*results, call])

    def _repack(self, instruction):
        """A move between one register and several narrower ones."""
        results, inputs = map(_items, instruction.operands)
        width = int(instruction.types[0][1:]) // max(len(results), len(inputs))
        if len(inputs) > 1:
            parts = (
                f"u64(u{width}({self._value(x)})) << {i * width}" for i, x in enumerate(inputs)
            )
            return f"{_identifier(results[0])} = {' | '.join(parts)};"
        parts = (
            f"{_identifier(result)} = u{width}(whole >> {i * width});"
            for i, result in enumerate(results)
            if result != "_"
        )
        return f"u64 whole = {self._value(inputs[0])}; {' '.join(parts)}"

    def _value(self, operand):
        """A C++ expression of type `Register`."""
        if operand[0] == "!":
            return f"Register{{!pred({self._value(operand[1:])})}}"
        if operand[0] in "-0123456789":
            return f"Register{{{_number(operand)}u}}"
        if operand in self._shared:
            self._shared_in_use[operand] = self._shared[operand]
        known = self._addresses.get(operand) or _SPECIAL_REGISTERS.get(operand)
        return f"Register{{{known}}}" if known else _identifier(operand)


def _identifier(name):
    return "v_" + re.sub(r"\W", "_", name)


def _items(operand):
    """The parts of `{a, b}` or `(a, b)`, or the operand alone."""
    return operand[1:-1].replace(",", " ").split() if operand[0] in "{(" else [operand]


def _number(text):
    """The 64 bits of an integer, or of a float in PTX's hexadecimal form."""
    text = text.strip().removesuffix("U")
    return int(text[2:], 16) if text[:2].lower() in ("0f", "0d") else int(text, 0) % 2**64


def _size(variable):
    return int(variable["bits"]) // 8 * int(variable["length"] or 1)
