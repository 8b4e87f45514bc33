"""Structured logs on standard error: JSON lines, or columns when a person is watching."""

import logging
import sys

import structlog


def configure_logs(level: str) -> None:
    console = structlog.dev.ConsoleRenderer()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            # Plain tracebacks: richer ones show local variables, such as images and passwords.
            structlog.processors.format_exc_info,
            console if sys.stderr.isatty() else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(
            logging.getLevelNamesMapping()[level.upper()]
        ),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
