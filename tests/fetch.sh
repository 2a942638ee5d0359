# Fetching what the tests need. Each step does nothing when its result is there already.

cache=${PRIME_LSP_TEST_CACHE:-$HOME/.cache/prime-lsp-tests}

# Name in one line all that this machine lacks, by Debian's package names. `$1` is tests/run's.
check_machine() {
  local needs=(git:git) packages="" others="" need
  [ "$(id -u)" != 0 ] || needs+=(rsync:rsync)
  [ -x .venv/bin/python ] || "${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null ||
    packages=" python3-venv"
  if [ "$1" != --quick ]; then
    needs+=(cargo:cargo cc:gcc curl:curl emacs:emacs-nox gpg:gnupg ip:iproute2)
    needs+=(chromium-headless-shell:chromium-headless-shell hexdump:bsdextrautils xxd:xxd)
    needs+=(luacheck:lua-check make:make munged:munge openssl:openssl slurmctld:slurmctld)
    needs+=(slurmd:slurmd srun:slurm-client ssh:openssh-client sshd:openssh-server tmux:tmux)
    emacs --batch -f package-initialize --eval '(or (locate-library "eglot") (kill-emacs 1))' \
      &>/dev/null || packages+=" elpa-eglot"
    node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2>/dev/null &&
      command -v npm >/dev/null || others+=", Node.js 20 or later with npm"
    command -v micromamba >/dev/null || others+=", micromamba"
  fi
  for need in "${needs[@]}"; do
    PATH=$PATH:/usr/sbin command -v "${need%:*}" >/dev/null || packages+=" ${need#*:}"
  done
  local missing=${packages:+, the system packages$packages}$others
  [ -z "$missing" ] || { echo "Install these first:${missing#,}" >&2; exit 1; }
}

fetch_python() {
  [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
  if ! cat pyproject.toml requirements.lock | cmp -s - .venv/installed-from; then
    .venv/bin/python -m pip install --quiet "$(grep '^uv==' requirements.lock)"
    .venv/bin/uv pip install --quiet --python .venv -r requirements.lock -e .
    cat pyproject.toml requirements.lock >.venv/installed-from
  fi
  PATH=$PWD/.venv/bin:$PATH
}

fetch_programs() {
  from_conda nvim nvim stylua helix
  from_conda nvim-oldest nvim=0.11.3
  from_conda code-server code-server
  for version in 3.10 3.11 3.12; do from_conda "pythons/$version" "python=$version"; done
  from_conda pythons/newest python
  # Apart, because Ollama crashes on llama.cpp's copy of ggml.
  from_conda llama 'llama.cpp=*=cpu*'
  from_conda ollama 'ollama=*=cpu*'
  # It needs an older pygls than ours, so it has an environment of its own.
  if [ ! -x "$cache/jedi/bin/jedi-language-server" ]; then
    uv venv --quiet --clear "$cache/jedi"
    uv pip install --quiet --python "$cache/jedi" jedi-language-server
  fi
  if [ ! -x "$cache/tools/bin/jupyter-execute" ]; then
    uv venv --quiet --clear "$cache/tools"
    uv pip install --quiet --python "$cache/tools" ipykernel nbclient pre-commit
  fi
  if [ ! -x "$cache/poetry/bin/poetry" ]; then
    uv venv --quiet --clear "$cache/poetry"
    uv pip install --quiet --python "$cache/poetry" poetry
  fi
  fetch_frameworks
  # The engine of ARC-AGI-3 needs Python 3.12.
  if [ ! -d "$cache/engines/arc/lib/python3.12/site-packages/arc_agi" ]; then
    uv venv --quiet --clear --python "$cache/pythons/3.12/bin/python" "$cache/engines/arc"
    uv pip install --quiet --python "$cache/engines/arc" --constraint requirements.lock arc-agi
  fi
  [ -x "$cache/pnpm/bin/pnpm" ] || npm install --silent --global --prefix "$cache/pnpm" pnpm@10
  if [ ! clients/vscode/node_modules/.package-lock.json -nt clients/vscode/package-lock.json ]; then
    (cd clients/vscode && npm ci --silent)
  fi
}

# Each needs versions that we cannot share. Importing compiles only the modules that tests use.
fetch_frameworks() {
  local folder=$cache/frameworks python=$cache/pythons/3.12/bin/python
  cat tests/frameworks/*.txt | cmp -s - "$folder/.fetched" && return
  rm -rf "$folder"
  for name in harbor verifiers; do
    uv venv --quiet --python "$python" "$folder/$name"
    uv pip install --quiet --python "$folder/$name" --no-deps -r "tests/frameworks/$name.txt"
  done
  "$python" -m pip download --quiet --no-deps --dest "$folder/wheels" \
    -r tests/frameworks/verifiers-runner.txt
  env -u PYTHONDONTWRITEBYTECODE "$folder/verifiers/bin/python" -c 'import verifiers.v1'
  cat tests/frameworks/*.txt >"$folder/.fetched"
}

from_conda() {
  local prefix=$cache/$1
  shift
  if [ "$(cat "$prefix/.fetched" 2>/dev/null)" != "$*" ]; then
    micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@"
    echo "$*" >"$prefix/.fetched"
  fi
}
