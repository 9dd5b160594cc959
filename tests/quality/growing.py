"""Fifteen small functions, each with a test, and with an edit that makes it grow faster in a way of its own."""

# Each is the module, the test's assertion, and the edit as old and new text.
PLANTED = {
    "a list for a set": (
        "def f(items):\n    seen, out = set(), []\n    for item in items:\n        if item not in seen:\n"
        "            seen.add(item)\n            out.append(item)\n    return out",
        "f(['a', 'b', 'a']) == ['a', 'b']",
        ("not in seen", "not in out"),
    ),
    "a slice in a loop": (
        "def f(data):\n    place, total = 0, 0\n    while place < len(data):\n        total += data[place]\n"
        "        place += 1\n    return total",
        "f(b'ab') == 195",
        ("data[place]", "data[place:][0]"),
    ),
    "a pattern that backtracks": (
        "import re\nSLUG = re.compile(r'[a-z]+(?:-[a-z]+)*$')\ndef f(text):\n    return bool(SLUG.match(text))",
        "f('new-post')",
        ("[a-z]+(?:-[a-z]+)*$", "(?:[a-z]+-?)+$"),
    ),
    "a search that begins again": (
        "import re\ndef f(text):\n    return text.rstrip()",
        "f('a b  ') == 'a b'",
        ("text.rstrip()", r"re.sub(r'\s+$', '', text)"),
    ),
    "an insert at the front": (
        "def f(rows):\n    out = []\n    for row in rows:\n        out.append(row)\n    return out[::-1]",
        "f([1, 2]) == [2, 1]",
        ("out.append(row)\n    return out[::-1]", "out.insert(0, row)\n    return out"),
    ),
    "lists that are summed": (
        "def f(groups):\n    return [item for group in groups for item in group]",
        "f([[1], [2, 3]]) == [1, 2, 3]",
        ("[item for group in groups for item in group]", "sum(groups, [])"),
    ),
    "a dict that is copied for each key": (
        "def f(table):\n    out = {}\n    for key, value in table.items():\n        out[value] = key\n    return out",
        "f({'a': 1, 'b': 2}) == {1: 'a', 2: 'b'}",
        ("out[value] = key", "out = {**out, value: key}"),
    ),
    "a join by nested loops": (
        "def f(orders, users):\n    by_id = {user['id']: user for user in users}\n"
        "    return [by_id.get(order['user']) for order in orders]",
        "f([{'user': 1}], [{'id': 1}]) == [{'id': 1}]",
        ("by_id.get(order['user'])", "next((user for user in users if user['id'] == order['user']), None)"),
    ),
    "a sort for each item": (
        "import bisect\nclass Board:\n    def __init__(self):\n        self.scores = []\n    def add(self, score):\n"
        "        bisect.insort(self.scores, score)\nf = Board",
        "f().add(3) is None",
        ("bisect.insort(self.scores, score)", "self.scores = sorted([*self.scores, score])"),
    ),
    "a count for each item, in a record": (
        "import collections, dataclasses\n@dataclasses.dataclass\nclass Cart:\n    skus: list\ndef f(cart):\n"
        "    counts = collections.Counter(cart.skus)\n    return [counts[sku] for sku in cart.skus]",
        "f(Cart(['a', 'a'])) == [2, 2]",
        ("counts[sku]", "cart.skus.count(sku)"),
    ),
    "a pivot that sorted items defeat": (
        "def f(items):\n    out, work = [], [items]\n    while work:\n        part = work.pop()\n"
        "        if len(set(part)) < 2:\n            out += part\n            continue\n"
        "        pivot = sorted(part)[len(part) // 2]\n"
        "        work += [[x for x in part if x > pivot], [x for x in part if x == pivot]]\n"
        "        work += [[x for x in part if x < pivot]]\n"
        "    return out",
        "f([2, 1, 3]) == [1, 2, 3]",
        ("sorted(part)[len(part) // 2]", "part[0]"),
    ),
    "a subtree that is visited twice": (
        "def f(node):\n    depths = [f(child) for child in node['children']]\n    return 1 + max(depths, default=0)",
        "f({'children': [{'children': []}]}) == 2",
        ("for child in node['children']]", "for child in node['children'] if f(child)]"),
    ),
    "an array that is appended to": (
        "import numpy as np\ndef f(values):\n    out = []\n    for value in values:\n        out.append(value)\n"
        "    return np.array(out)",
        "f(np.array([1.0, 2.0]))[1] == 2",
        ("out.append(value)", "out = np.append(out, value)"),
    ),
    "a line number that is counted from the start": (
        "import re\ndef f(text):\n    line, out = 1, []\n    for found in re.finditer(r'\\n|\\w+', text):\n"
        "        line += found[0] == '\\n'\n        out.append(line)\n    return out",
        "f('a\\nb') == [1, 2, 2]",
        ("line += found[0] == '\\n'", "line = 1 + text.count('\\n', 0, found.end())"),
    ),
    "bytes that are added to, in a coroutine": (
        "import asyncio\nasync def read(chunks):\n    body = bytearray()\n    for chunk in chunks:\n"
        "        body += chunk\n    return bytes(body)\ndef f(chunks):\n    return asyncio.run(read(chunks))",
        "f([b'hello ', b'world']) == b'hello world'",
        ("bytearray()", "b''"),
    ),
}
