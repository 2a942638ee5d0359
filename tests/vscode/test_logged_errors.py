"""The check that ends every test here finds an error in each place where one can land."""

import shlex
import sys

import pytest


def fails_with(code, window, pattern):
    window.flush_logs()
    with pytest.raises(pytest.fail.Exception, match=pattern):
        code.errors.check()


def throw_in_the_chat(window):
    """A page of the transcript with nothing in it is not a message that the extension sends."""
    window.box.evaluate("""() => new Promise((resolve) => {
        addEventListener("error", () => setTimeout(resolve), { once: true });
        postMessage({ type: "page" }, "*");
    })""")


def test_an_uncaught_error_in_the_chat_fails_a_test_that_does_not_expect_it(code, window):
    code.errors.expect("TypeError")
    throw_in_the_chat(window)
    code.errors.check()

    throw_in_the_chat(window)

    fails_with(code, window, "Uncaught: TypeError")


def test_an_error_about_the_extension_in_the_hosts_log_fails_a_test(code, window):
    """Without a context, `activate` throws before it has done anything."""
    # The host's errors reach the browser's console too, some time later.
    with window.page.expect_console_message(lambda message: "TypeError" in message.text):
        window.api("""() => new Promise((resolve) => {
            const { extensionPath } = vscode.extensions.getExtension("prime-lsp.prime-lsp");
            const require = process.getBuiltinModule("module").createRequire(`${extensionPath}/`);
            setTimeout(require("./dist/extension.js").activate);
            setTimeout(resolve);
        })""")

    fails_with(code, window, "Extension host: .*TypeError")


def test_a_traceback_of_the_server_fails_a_test(code, window, prime, tmp_path):
    server = tmp_path / "server"
    crash, serve = shlex.join([sys.executable, "-c", "1 / 0"]), shlex.quote(prime.command)
    server.write_text(f'#!/bin/sh\n{crash}\n{serve} "$@"\n')
    server.chmod(0o700)
    try:
        window.use_server(str(server))
    finally:
        window.use_server(prime.command)

    fails_with(code, window, "Prime output: .*Traceback")
