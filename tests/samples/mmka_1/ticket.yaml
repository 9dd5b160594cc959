artifact_version: mmka_1
signed_by: sample
reason: sample
signed_on: '2026-12-30'
expires: '2027-01-06'
binding: {parent_sha: d24173dbdd133a20baedaf352de20bc932b22220, patch_content: 1e6c45d5bb206314ba223344756a1cd3}
covers:
- {id: 'test_a.py::test_changed', reason: spec_changed}
- id: test_a.py::test_shared
  reason: shared_variant
  witnesses: [AssertionError#f71e6dbf66f9]
- {id: 'test_a.py::test_speed', reason: slower, max_ratio: 1.236}
