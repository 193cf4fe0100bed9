"""The commands within the test's own process, which spares seconds of imports for each."""

import io
import logging
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from disbench import cli
from disbench.studies.dispatch.slurm import site


def forget_site():
    site.read_site.cache_clear()
    site.read_limits.cache_clear()
    site.read_partition.cache_clear()


def command(*arguments, cwd=".", check=0):
    """`check` is the expected exit status, or None for any."""
    words, logger = ["disbench", *map(str, arguments)], logging.getLogger("disbench")
    out, err, level = io.StringIO(), io.StringIO(), logger.level
    forget_site()
    try:
        with (
            mock.patch.object(sys, "argv", words),
            mock.patch.multiple(logger, handlers=[], propagate=True),
            chdir(cwd),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            cli.main()
    finally:
        logger.setLevel(level)
        forget_site()
    done = subprocess.CompletedProcess(words, ended.value.code, out.getvalue(), err.getvalue())
    assert check in (None, done.returncode), done.stderr
    return done
