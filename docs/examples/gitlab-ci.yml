# Copy to .gitlab-ci.yml, and put your own rewriter and attacks in `matrix`.
# Set the CI/CD variable REWRITELAB_SOURCE to where pip finds rewritelab:
# git+https://HOST/PATH/rewritelab.git@COMMIT, or a path in your repository such as ./rewritelab.
stages: [build, test, report]

default:
  image: python:3.12-bookworm

wheel: # compiling takes minutes, so it is done once
  stage: build
  variables:
    GIT_SUBMODULE_STRATEGY: normal
  script:
    - pip wheel --no-deps --wheel-dir wheel "${REWRITELAB_SOURCE:?}"
  artifacts:
    paths: [wheel/]

matrix:
  stage: test
  parallel: 2
  script:
    - pip install wheel/*.whl
    - >-
      rewritelab matrix --rewriter 'tools/harden {in} -o {out}'
      --attack stack-smash --require-blocked stack-smash
      --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --json "shard-$CI_NODE_INDEX.json"
  artifacts:
    when: always
    paths: [shard-*.json]

report:
  stage: report
  when: always # a red shard is when the report is wanted
  script:
    - pip install wheel/*.whl
    - >-
      rewritelab merge shard-*.json --baseline baseline.json
      --json results.json --junit junit.xml --html report.html
  artifacts:
    when: always
    paths: [results.json, junit.xml, report.html]
    reports:
      junit: junit.xml
