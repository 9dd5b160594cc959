artifact_version: mmka_1
signed_by: A Reviewer
reason: reviewed
signed_on: '2027-01-03'
expires: '2027-01-17'
binding: {parent_sha: 5de677c780bd6af648cf0144baba45e3f6886744, patch_content: 94ae12075e41a5cf59c2cb41b8d9c28f}
covers:
- {id: 'shop.py::dedupe growth', reason: costs_more, bound_to: 902f80c4fb0d3d78, max_ratio: 624.302}
- {id: 'shop.py::list_orders queries', reason: costs_more, bound_to: 902f80c4fb0d3d78, max_ratio: 20.0}
- {id: 'shop.py::tax_table memory', reason: costs_more, bound_to: 902f80c4fb0d3d78, max_ratio: 11519.021}
- {id: 'shop.py::tax_table time', reason: costs_more, bound_to: 902f80c4fb0d3d78, max_ratio: 2314.722}
