# A job for .gitlab-ci.yml. Set PLIMSOLL_URL to this repository's address, and KUBECONFIG as a variable of the type File.
plimsoll-diff:
  image: rust:1
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    CARGO_INSTALL_ROOT: $CI_PROJECT_DIR/.plimsoll
  cache:
    key: plimsoll
    paths: [.plimsoll]
  script:
    - cargo install --locked --git "$PLIMSOLL_URL" plimsoll
    - git fetch --depth 1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - git worktree add ../base "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - .plimsoll/bin/plimsoll diff --live -R --base ../base/deploy --head deploy -o markdown | tee plimsoll.md
  after_script:
    - git worktree remove --force ../base
  artifacts:
    when: always
    expose_as: Plimsoll
    paths: [plimsoll.md]
