# A GitHub Actions job in which a hung download fails its step in a minute, with the reason.
name: build
on: push
jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # STALLGUARD_SOURCE is a repository variable: git+ and the URL of this project's repository.
      - run: pipx install "$SOURCE"
        env:
          SOURCE: ${{ vars.STALLGUARD_SOURCE }}
      - shell: stallguard shell --download-seconds 60 -- bash -eo pipefail {0}
        run: |
          python -m pip install -r requirements.txt
          make test
