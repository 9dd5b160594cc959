contract_version: 1
parent_sha: d24173dbdd133a20baedaf352de20bc932b22220
patch_sha: 9bf5d6fbc0d5851b15219f782c88e851dbc2c1a4
spec_hash: 657e020dcf98e82c
fixture_closure_hash: 5146ca9992619a64
seeds: [1, 2, 3]
hash_seed: 0
