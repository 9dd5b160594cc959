artifact_version: mmka_1
signed_by: test
reason: reviewed
signed_on: '2027-01-01'
expires: '2027-01-15'
binding: {parent_sha: 350eb30e29c2df95f8ac23ba2a875b4b6f374345, patch_content: 0d2698bb69ef94abd3311f7a4a7695ea}
covers:
- {id: 'test_shop.py::test_speed', reason: slower, bound_to: 00dddacf168e67ce, max_ratio: 4.112}
