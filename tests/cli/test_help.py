"""The completions, in the real shells, and the man page."""

import os
import re
import subprocess
from pathlib import Path

import pytest

SUBLET = Path(__file__).resolve().parents[2] / os.environ.get("SUBLET_BUILD", "build") / "sublet"

# Each prints the candidates for the line in $LINE, one a line.
SHELLS = {
    "bash": """
        source completions; read -ra COMP_WORDS <<<"$LINE"
        [[ $LINE != *' ' ]] || COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sublet; printf '%s\\n' "${COMPREPLY[@]}"
    """,
    "fish": "source completions; complete -C $LINE | cut -f1",
    # zsh completes only at a terminal, and `compadd` is where all candidates pass.
    "zsh": """
        cat >setup <<'END'
        autoload compinit; compinit -Du; source completions
        compadd() {
            local -a all; [[ $* == *-[ADO]\\ * ]] || builtin compadd -O all "$@"
            print -l -- $all >>found; builtin compadd "$@"
        }
        finish() { zle complete-word; print done >finished }; zle -N finish; bindkey '^I' finish
END
        zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell source setup; zpty -wn shell "$LINE"$'\\t'
        until [[ -e finished ]]; do zpty -rt shell >/dev/null; sleep 0.05; done; cat found
    """,
}


def sublet(*args):
    return subprocess.check_output([SUBLET, *args], text=True)


def verbs():
    return re.findall(r"^  ([a-z][a-z-]+) +[A-Z]", sublet("--help").partition("Commands:")[2], re.M)


def flags(verb):
    return re.findall(r"^  (?:-\w, )?(--[a-z-]+)", sublet(verb, "--help"), re.M)


@pytest.fixture(params=SHELLS)
def complete(request, tmp_path):
    (tmp_path / "completions").write_text(sublet("completion", request.param))
    (tmp_path / "sublet").write_text(
        "#!/bin/sh\nprintf 'NAME STATE\\nblue awake\\ngreen asleep\\n'"
    )
    (tmp_path / "sublet").chmod(0o755)

    def candidates(line):
        for name in ("found", "finished"):
            (tmp_path / name).unlink(missing_ok=True)
        variables = {"LINE": line, "HOME": tmp_path, "PATH": f"{tmp_path}:/usr/bin:/bin"}
        command = [request.param, "-c", SHELLS[request.param]]
        text = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True, timeout=60)
        return {word.rstrip("=") for word in text.split()}

    return candidates


def test_verbs_flags_tenants_and_files_are_completed(complete):
    assert complete("sublet ") >= set(verbs()) >= {"serve", "connect"}
    assert complete("sublet connect --") == {*flags("connect"), "--help"}
    assert complete("sublet connect ") == {"blue", "green"}
    assert complete("sublet completion ") == {"bash", "zsh", "fish"}
    assert complete("sublet serve --config comp") == {"completions"}
    assert complete("sublet connect --role ") == set()


def test_the_man_page_has_every_verb_and_flag():
    command = ["groff", "-man", "-Tascii", "-ww", "-P-cbou", "-rLL=500n"]
    page = subprocess.run(
        command, input=sublet("manual"), capture_output=True, text=True, check=True
    )
    assert page.stderr == ""
    sections = dict(
        re.findall(r"^   sublet ([a-z-]+)(.*?)(?=^   sublet |^\S)", page.stdout, re.M | re.S)
    )
    assert list(sections) == verbs()
    for verb, section in sections.items():
        assert [flag for flag in flags(verb) if flag not in section] == []
