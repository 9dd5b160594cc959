"""Making a variant of a script, by a few changes that a user of the project might have made too.

A value keeps its type, unless an annotation, a default or another test shows that its parameter takes a second one.
A change that may break an unwritten rule, as a longer tuple does, makes the variant *doubtful*: a crash then says
nothing of the project.

All draws come from one seeded generator, so the same patch gets the same variants.
"""

import random
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from . import thresholds
from .ingredients import VALUES_BY_TYPE, Argument, Ingredients, choices_of
from .inside.messages import Parameter
from .numbers import is_usable, other_moment, other_number
from .scripts import (
    COLLECTIONS,
    Node,
    Path,
    code,
    constant,
    is_a_date,
    nodes_in,
    parse_expression,
    replaced,
    source_of,
    variable_assigned_by,
)
from .texts import Texts, length_at_a_bound

_GUESSES = ("0", "1", "2", "''", "'a'", "[]", "False")
"""These are tried for a parameter of which only the default `None` is known."""
_OTHER_CONTAINERS = (("iter(", ")"), ("iter(", ")"), ("tuple(", ")"), ("dict(enumerate(", ")).values()"))
"""An iterator can be read only once, and neither it nor a view of a dict can be sliced."""
_WITH_A_FALSE_ITEM = (("[*", ", None]"), ("[None, *", "]"), ("[*", ", 0]"))
"""Code may take such an item for the lack of one."""
_ITEMS_WITHOUT_A_HASH = ("[[1], [1]]", "[[1], [2]]")
_NEXT_TO_NO_WEIGHT = 1e-6
"""A site with no change is chosen only in a script that has no other."""


class Variant(NamedTuple):
    script: Node
    is_doubtful: bool = False
    number_at: Path | None = None
    """Its only change was to the number at this path."""
    roles: tuple[object, ...] = ()
    """Those of the sites that were changed."""


class _Site(NamedTuple):
    """A node that can be changed."""

    path: Path
    node: Node
    argument: Argument | None
    role: object
    """Sites with the same role hold the same kind of value, in the same parameter of the same function."""


class Varying:
    def __init__(self, ingredients: Ingredients, chance: random.Random) -> None:
        self._ingredients = ingredients
        self._chance = chance
        self._texts = Texts(ingredients, chance)
        self._changes_by_role: Counter[object] = Counter()
        self._news_by_role: Counter[object] = Counter()

    def variant_of(self, script: Node) -> Variant:
        count = self._chance.choice(thresholds.NUMBERS_OF_CHANGES)
        is_doubtful = False
        number_at = None
        roles = []
        for _ in range(count):
            sites = self._sites_in(script, (), None, None)
            weights = [self._weight_of(site) * self._yield_of(site.role) for site in sites]
            (site,) = self._chance.choices(sites, weights)
            neighbour = self._made_from_a_neighbour(site, sites)
            new_node, is_a_doubtful_change = (neighbour, False) if neighbour else self._changed(site)
            is_doubtful |= is_a_doubtful_change
            script = replaced(script, site.path, new_node)
            roles.append(site.role)
            if count == 1 and _is_a_number(site.node) and _is_a_number(new_node):
                number_at = site.path
        return Variant(script, is_doubtful, number_at, tuple(roles))

    def edges_of(self, script: Node) -> Iterator[Variant]:
        """Yields the script with one argument empty, zero, large, or a value that the changed lines check for."""
        for site in reversed(self._sites_in(script, (), None, None)):
            node = site.node
            if site.argument is None or choices_of(site.argument.parameter):
                continue
            for source in dict.fromkeys(self._ingredients.checked_values):
                yield Variant(replaced(script, site.path, parse_expression(source)), is_doubtful=True)
            if node.kind in ("list", "set", "dict"):
                yield Variant(replaced(script, site.path, node.with_children(())))
            elif node.kind == "constant" and node.value:
                is_a_number = _is_a_number(node)
                empty = replaced(script, site.path, constant(type(node.value)()))
                yield Variant(empty, number_at=site.path if is_a_number else None)
                # A number that is far larger lies beyond most bounds, so that `boundaries.py` can close in on those.
                if is_a_number:
                    far = max(map(abs, filter(is_usable, self._ingredients.numbers.every)), default=0)
                    if abs(node.value) < far < thresholds.LARGEST_BOUND_TO_PASS:
                        beyond = constant(type(node.value)(2 * far))
                        yield Variant(replaced(script, site.path, beyond), number_at=site.path)

    def learn(self, variant: Variant, *, was_news: bool) -> None:
        """Notes whether a variant has made the changed code do anything new. The name of a field, say, never does."""
        self._changes_by_role.update(variant.roles)
        if was_news:
            self._news_by_role.update(variant.roles)

    def _yield_of(self, role: object) -> float:
        return (self._news_by_role[role] + 1) / (self._changes_by_role[role] + 2)

    def _sites_in(self, node: Node, path: Path, argument: Argument | None, outer_key: object) -> list[_Site]:
        key = argument.key if argument else outer_key
        sites = [_Site(path, node, argument, (key, node.value if node.kind == "call" else node.kind, type(node.value)))]
        if node.children:
            arguments = {argument.path[len(path)]: argument for argument in self._ingredients.arguments_of(node, path)}
            for position, child in enumerate(node.children):
                inner = arguments.get(position)
                if inner:
                    sites += self._sites_in(inner.node, inner.path, inner, key)
                else:
                    sites += self._sites_in(child, (*path, position), None, key)
        return sites

    def _weight_of(self, site: _Site) -> float:
        """A text has the most ways to go wrong. What has no change of its own can only be swapped for another."""
        node = site.node
        if node.kind == "constant" and isinstance(node.value, str | bytes):
            return min(thresholds.MOST_WEIGHT_OF_A_TEXT, 2 + len(node.value) / thresholds.CHARACTERS_FOR_A_WEIGHT)
        if is_a_date(node):
            return thresholds.MOST_WEIGHT_OF_A_TEXT  # Its single numbers seldom make another valid date.
        if _is_a_number(node) or node.kind in COLLECTIONS:
            return 2
        if node.kind == "constant" or self._members_of(node):
            return 1
        if node.kind == "call" and any(
            not parameter.is_required for parameter in self._ingredients.parameters_of(node)
        ):
            return 1
        if node.kind == "script" and len(node.children) > 1:
            return thresholds.MOST_WEIGHT_OF_A_TEXT / 2
        return thresholds.WEIGHT_OF_A_SWAP if site.argument else _NEXT_TO_NO_WEIGHT

    def _changed(self, site: _Site) -> tuple[Node, bool]:
        """Returns the new node, and whether that is doubtful. So do the other methods that return a pair."""
        node = site.node
        if site.argument:
            if choices_of(site.argument.parameter):
                return self._value_for(site.argument.key, site.argument.parameter, node)
            checked = self._ingredients.checked_values
            if checked and self._chance.random() < thresholds.CHANCE_OF_A_CHECKED_VALUE:
                return parse_expression(self._chance.choice(checked)), True
            has_no_other_change = node.kind in ("code", "scope", "call") or node == constant(None)
            share = 1 / 2 if has_no_other_change else thresholds.CHANCE_OF_ANOTHER_ARGUMENT
            if self._chance.random() < share:
                if _takes_any_iterable(site.argument.parameter) and self._chance.random() < 1 / 2:
                    return _another_iterable(node, site.argument.parameter, self._chance)
                return self._value_for(site.argument.key, site.argument.parameter, node)
        if node.kind == "constant":
            return self._other_constant(node), False
        if node.kind in COLLECTIONS:
            return self._other_collection(node)
        if node.kind == "call":
            return self._other_call(node)
        if node.kind == "script":
            return self._other_statements(node), False
        members = self._members_of(node)
        return (code(self._chance.choice(members)) if members else node), False

    def _made_from_a_neighbour(self, site: _Site, sites: list[_Site]) -> Node | None:
        """Now and then returns a constant that equals, or holds a word of, another one of the script."""
        chance = self._chance
        node = site.node
        has_choices = site.argument and choices_of(site.argument.parameter)
        if node.kind != "constant" or has_choices or chance.random() >= thresholds.CHANCE_OF_A_NEIGHBOUR:
            return None
        others = [other.node for other in sites if other is not site]
        if _is_a_number(node):
            numbers = [other.value for other in others if _is_a_number(other)]
            numbers += [len(other.children) for other in others if other.kind in COLLECTIONS]
            numbers += [len(other.value) for other in others if other.kind == "constant" and type(other.value) is str]
            return (
                constant(type(node.value)(chance.choice(numbers) + chance.choice((0, 0, 1, -1)))) if numbers else None
            )
        texts = [other for other in others if other.kind == "constant" and type(other.value) is type(node.value) is str]
        if not texts:
            return None
        other = chance.choice(texts)
        return constant(self._texts.mixed(node.value, other.value), is_public=node.is_public and other.is_public)

    def _members_of(self, node: Node) -> list[str]:
        members = self._ingredients.description.members
        return members.get(source_of(node), []) if members and node.kind == "code" else []

    def _value_for(self, key: tuple[str, str | int], parameter: Parameter | None, fallback: Node) -> tuple[Node, bool]:
        """Returns what another test passes for a parameter, or what its annotation or its default allows."""
        choices = choices_of(parameter)
        if choices:
            return constant(self._chance.choice(choices)), False
        passed = list(self._ingredients.passed.get(key, {}).values())
        sources: list[str] = []
        if parameter:
            outermost = re.sub(r"(?<!Optional)(?<!Union)\[[^\]]*\]+", "", parameter.annotation)
            for word in re.findall(r"\w+", outermost):
                sources += VALUES_BY_TYPE.get(word, ())
            sources += [parameter.default] if parameter.default else []
        if set(sources) == {"None"} and not passed and not (parameter and parameter.annotation):
            return parse_expression(self._chance.choice(_GUESSES)), True
        if passed and (not sources or self._chance.random() < 2 / 3):
            value = self._chance.choice(passed)
        elif sources:
            value = parse_expression(self._chance.choice(sources))
        else:
            return fallback, False
        if value.kind == "constant" and self._chance.random() < 1 / 2:
            return self._other_constant(value), False
        return value, False

    def _other_constant(self, node: Node) -> Node:
        value = node.value
        chance = self._chance
        if type(value) is bool:
            value = not value
        elif type(value) is float and self._ingredients.handles_nan and chance.random() < thresholds.CHANCE_OF_NAN:
            value = float(chance.choice(("nan", "inf", "-inf")))
        elif type(value) in (int, float):
            value = other_number(value, self._ingredients.numbers.likely(chance), chance, is_whole=type(value) is int)
        elif type(value) is str:
            value = self._texts.other_text(value)
        elif type(value) is bytes:
            value = self._texts.other_text(value.decode("latin-1")).encode("latin-1", errors="replace")
        return constant(value, is_public=node.is_public)

    def _other_collection(self, node: Node) -> tuple[Node, bool]:
        """Empties it, or drops, copies, varies or reorders items. Items of mixed kinds are a record, not a list."""
        chance = self._chance
        items = list(node.children)
        kinds = {(item.kind, type(item.value)) for item in items}
        is_a_record = node.kind == "tuple" or (node.kind == "list" and len(kinds) > 1)
        if not items:
            guess = parse_expression(chance.choice(("1", "'a'")))
            return node.with_children(
                [Node("pair", None, (constant("a"), guess)) if node.kind == "dict" else guess]
            ), True
        position = chance.randrange(len(items))
        item = items[position]
        length = length_at_a_bound(self._ingredients, chance)
        options = (
            list,
            lambda: [item],
            lambda: items[:position] + items[position + 1 :],
            lambda: [*items, item],
            lambda: [*items, self._sibling_of(item)],
            lambda: [self._sibling_of(item), *items],
            lambda: items[::-1],
            lambda: chance.sample(items, len(items)),
            lambda: (items * length)[: min(length, thresholds.MOST_ITEMS_OF_A_VALUE)],
        )
        return node.with_children(chance.choice(options)()), is_a_record

    def _sibling_of(self, item: Node) -> Node:
        """Returns the item with one constant changed. For a pair, that is its key."""
        constants = [(path, node) for path, node in nodes_in(item) if node.kind == "constant"]
        if not constants:
            return item
        path, node = constants[0] if item.kind == "pair" else self._chance.choice(constants)
        return replaced(item, path, self._other_constant(node))

    def _other_call(self, call: Node) -> tuple[Node, bool]:
        """Passes an optional argument that the call leaves out, or leaves one out."""
        callee, *arguments = call.children
        if is_a_date(call):
            numbers = [argument.value for argument in arguments if argument.kind == "constant"]
            moment = [constant(number) for number in other_moment(numbers, self._chance)]
            return call.with_children([callee, *moment, *arguments[len(numbers) :]]), False
        optional = [parameter for parameter in self._ingredients.parameters_of(call) if not parameter.is_required]
        if not optional:
            return call, False
        parameter = self._chance.choice(optional)
        for argument in self._ingredients.arguments_of(call, ()):
            if argument.parameter == parameter:
                position = argument.path[0]
                can_be_left_out = call.children[position].kind == "keyword" or position == len(arguments)
                kept = call.children[:position] + call.children[position + 1 :]
                return (call.with_children(kept) if can_be_left_out else call), False
        value, is_doubtful = self._value_for((call.value, parameter.name), parameter, code(""))
        if not parameter.takes_a_keyword or value == code(""):
            return call, False
        return call.with_children([*call.children, Node("keyword", parameter.name, (value,))]), is_doubtful

    def _other_statements(self, script: Node) -> Node:
        """Drops, repeats or moves a statement, or adds one of another seed that works on the same variables."""
        chance = self._chance
        *statements, expression = script.children
        foreign: list[Node] = []
        for statement in statements:
            foreign += self._ingredients.statements.get(variable_assigned_by(statement), {}).values()
        actions = [position for position, statement in enumerate(statements) if not variable_assigned_by(statement)]
        if foreign and (not actions or chance.random() < 1 / 2):
            return script.with_children([*statements, chance.choice(foreign), expression])
        if not actions:
            return script
        position = chance.choice(actions)
        statement = statements[position]
        others = statements[:position] + statements[position + 1 :]
        options = (others, [*others, statement], [*statements, statement], [*statements, self._sibling_of(statement)])
        return script.with_children([*chance.choice(options), expression])


def _takes_any_iterable(parameter: Parameter | None) -> bool:
    return parameter is not None and (parameter.name == "iterable" or "Iterable" in parameter.annotation)


def _another_iterable(node: Node, parameter: Parameter | None, chance: random.Random) -> tuple[Node, bool]:
    """Returns the same items in another container, or other items where no annotation says what they are."""
    has_typed_items = parameter is not None and "[" in parameter.annotation
    if has_typed_items or chance.random() < 1 / 2:
        return Node("code", chance.choice(_OTHER_CONTAINERS), (node,)), False
    if chance.random() < 1 / 2:
        return parse_expression(chance.choice(_ITEMS_WITHOUT_A_HASH)), False
    return Node("code", chance.choice(_WITH_A_FALSE_ITEM), (node,)), True


def _is_a_number(node: Node) -> bool:
    return node.kind == "constant" and type(node.value) in (int, float) and is_usable(node.value)
