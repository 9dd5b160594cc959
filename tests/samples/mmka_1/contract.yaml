contract_version: 1
parent_sha: ec82f69c2e4d8f470f81623617f6d0021ada3d0d
patch_sha: f027a78a171c961eb50bc55088544b9efcfc46a6
spec_hash: 657e020dcf98e82c
fixture_closure_hash: 5146ca9992619a64
seeds: [1, 2, 3]
hash_seed: 0
