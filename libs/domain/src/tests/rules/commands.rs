use super::{
    Allow, Ask, Deny, Permissions, allowing, assert_all, command, denying, judge, rules, settings,
};
use crate::ToolRequest;

#[test]
fn a_star_is_any_text_and_a_last_one_may_be_nothing() {
    for (rule, allowed, asked) in [
        ("Bash(make)", "make", "make all"),
        ("Bash(ls *)", "ls", "lsof"),
        ("Bash(ls:*)", "ls -l a", "lsof"),
        ("Bash(ls*)", "lsof", "als"),
        ("Bash(git * main)", "git push origin main", "git main"),
        ("Bash(* --version)", "node --version", "node -v"),
        ("Bash(echo \"a b\")", "echo 'a b'", "echo a"),
        ("Bash(CI=1 make)", "CI=1 make", "CI=2 make"),
    ] {
        assert_all(&allowing(&[rule]), command, Allow, &[allowed]);
        assert_all(&allowing(&[rule]), command, Ask, &[asked]);
    }
}

#[test]
fn a_line_is_allowed_if_each_of_its_commands_is() {
    let allowed = [
        "npm test",
        "npm   'test' -- src/*.js # all of them",
        "npm test 2>&1 | tail -5",
        "npm test >/dev/null && (npm test; { npm test; })\nnpm test\n",
        "npm test -- -t 'a; b $(c) > d'",
        "npm \\\n test",
        "/bin/bash -lc 'npm test | tail'",
        "time timeout 60s npm test",
    ];
    assert_all(
        &allowing(&["Bash(npm test *)", "Bash(tail *)"]),
        command,
        Allow,
        &allowed,
    );
}

#[test]
fn an_allow_rule_lets_nothing_else_along() {
    let asked = [
        "npm test && rm x",
        "npm test; rm x",
        "npm test & rm x",
        "npm test\nrm x",
        "npm test | sh",
        "npm test $(rm x)",
        "npm test \"`rm x`\"",
        "npm test <(rm x)",
        "npm test @($(rm x))",
        "npm test ${x:-$(rm x)}",
        "npm test $X",
        "npm test > ~/.profile",
        "npm test >& log",
        "npm test &>> log",
        "(npm test) > log",
        "npm test <<EOF\n$(rm x)\nEOF",
        "npm test \\$'a\\' ; rm x ; echo '\\'",
        "npm test # ***",
        "npm test &&",
        "npm testx",
        "'npm test'",
        "LD_PRELOAD=x npm test",
        "PATH=.; npm test",
        "for PATH in .; do npm test; done",
        "npm() { npm test; }",
        "./npm test",
        "sudo npm test",
        "./bash -c 'npm test'",
        "BASH_ENV=x bash -c 'npm test'",
        "bash -lc 'npm test; rm x'",
        "timeout 5 rm x",
        "timeout 5 X=1 npm test",
        "find . -delete",
        "find . -exec rm {} +",
        "",
    ];
    assert_all(
        &allowing(&["Bash(npm test *)", "Bash(find *)"]),
        command,
        Ask,
        &asked,
    );
}

#[test]
fn a_deny_rule_sees_through_other_spellings() {
    let denied = [
        "git push -f",
        "ls && git push -f origin main",
        "git 'push' \"-f\"",
        "g\\it pu''sh $'-f'",
        "/usr/bin/git push -f",
        "X=1 git push -f",
        "env X=1 git push -f",
        "env -i nohup timeout 5 command git push -f",
        "sudo git push -f $REMOTE",
        "sh -c 'git push -f'",
        "bash -lc \"cd x && sh -ec 'git push -f'\"",
        "bash -o pipefail -c 'git push -f'",
        "eval git 'push -f'",
        "echo $(git push -f)",
        "echo \"a $(echo ')' && git push -f) b\"",
        "x=`git push -f`",
        "cat <(git push -f)",
        "cat <<EOF\n$(git push -f)\nEOF\n",
        "if true; then git push -f; fi",
        "for a in b; do git push -f; done",
        "case a in a) git push -f;; esac",
        "f() { git push -f; }",
        "[[ -n $(git push -f) ]]",
        "echo origin | xargs git push -f",
        "find . -exec git push -f \\;",
    ];
    assert_all(&denying(&["Bash(git push -f *)"]), command, Deny, &denied);
}

#[test]
fn what_could_be_denied_is_asked_about_even_under_allow_all() {
    let asked = [
        "$(echo git) push -f",
        "$EMPTY git push -f",
        "git push $(echo -f)",
        "git push origin $FLAGS",
        "git push -{f,v}",
        "gi? push -f",
        "git push $'\\x2df'",
        "git push origin main -f",
        "git -C . push -uf",
        "git -C . $WHAT",
        "echo -f | xargs git push",
        "sudo -u ada git push -f",
        "env -S 'X=1 git push -f'",
        "uv run git push -f",
        "watch 'git push -f'",
        "sh -c \"$LINE\"",
        "eval \"$LINE\"",
        "echo 'git push -f' | sh",
        "bash <<EOF\ngit push -f\nEOF\n",
        "source <(echo git push -f)",
        "alias g=git",
        "( (git push -f) )",
        "echo ${x:-$(git push -f)}",
        "cat <<EOF $(git push -f)\nEOF\n",
        "git push 'x",
    ];
    let settings = denying(&["Bash(git push -f *)"]);
    assert_all(&settings, command, Ask, &asked);
    let ruling = judge(&settings, &command("git push 'x"));
    assert_eq!(
        ruling.why,
        "the session's rule Bash(git push -f *) could apply, and it cannot be parsed"
    );
    // No rule is about commands.
    assert_all(&denying(&["WebFetch"]), command, Allow, &asked);
}

#[test]
fn a_deny_rule_leaves_everyday_commands_alone() {
    let allowed = [
        "git push origin main",
        "git push --follow-tags",
        "echo 'git push -f'",
        "npm test > \"$TMPDIR/log\" 2>&1",
        "for f in *.rs; do wc -l \"$f\"; done",
        "echo $((1 + 2)) ${HOME} $(date)",
        "git commit -m \"$(cat <<'EOF'\nDon't push -f (ever)\n\n1) Why\nEOF\n)\"",
        "python3 - <<'EOF'\nprint((((((((((1))))))))))\nEOF",
        "bash scripts/test.sh && [ -f x ] && command -v git",
        "source .venv/bin/activate && pytest 'a.py::t[1]'",
    ];
    assert_all(&denying(&["Bash(git push -f *)"]), command, Allow, &allowed);
}

#[test]
fn a_rule_against_a_file_sees_the_commands_that_name_it() {
    let settings = denying(&["Read(.env)", "Edit(/ci/**)"]);
    let denied = [
        "cat .env",
        "wc < src/../.env",
        "echo x >> .env",
        "cd ci && echo x > job.yml",
        "echo x | tee /work/app/ci/job.yml",
    ];
    assert_all(&settings, command, Deny, &denied);
    let asked = [
        "cat .en?",
        "echo x > $FILE",
        "cp .env x",
        "sed -i s/a/b/ ci/job.yml",
        "sed -Ei s/a/b/ ci/job.yml",
        "sed --in-place=.bak s/a/b/ ci/job.yml",
        "perl -pi -e s/a/b/ ci/job.yml",
        "git rm ci/job.yml",
    ];
    assert_all(&settings, command, Ask, &asked);
    assert_all(
        &settings,
        command,
        Allow,
        &["cat ci/job.yml > log", "ls .env"],
    );

    let elsewhere = ToolRequest::Command {
        line: "touch job.yml".into(),
        directory: Some("ci".into()),
    };
    assert_eq!(judge(&settings, &elsewhere).verdict, Deny);
}

#[test]
fn a_rule_for_the_whole_tool_needs_no_parse() {
    assert_all(&allowing(&["Bash"]), command, Allow, &["a $(b) > c", "a '"]);
    assert_all(&denying(&["Bash(*)"]), command, Deny, &["a", "a '"]);
    let both = settings(Permissions::Ask, rules(&["Bash"], &[], &["Bash(rm *)"]));
    assert_all(&both, command, Ask, &["a '"]);
}

#[test]
fn a_rule_against_a_file_has_a_person_asked_about_its_folders() {
    let settings = denying(&["Edit(config/prod.yml)"]);
    let asked = [
        "rm -rf config",
        "mv config old",
        "cp prod.yml config/",
        "rm -r ..",
    ];
    assert_all(&settings, command, Ask, &asked);
    assert_all(
        &settings,
        command,
        Allow,
        &["rm -rf build", "rm config/dev.yml"],
    );
}

#[test]
fn a_star_in_the_middle_of_a_deny_rule_sees_other_orders_too() {
    let asked = ["git push origin main --force", "git -C . push origin main"];
    assert_all(&denying(&["Bash(git push * main)"]), command, Ask, &asked);
}

#[test]
fn an_exact_rule_keeps_its_words_apart() {
    let settings = allowing(&["Bash(rm -r 'old src')"]);
    assert_all(&settings, command, Allow, &["rm  -r \"old src\""]);
    assert_all(&settings, command, Ask, &["rm -r old src"]);
}
