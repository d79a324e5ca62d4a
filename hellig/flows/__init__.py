"""Flows: named programs kept in `*.flow` files. Load them, check them, draw them."""

from hellig.flows.check import check_flows, check_program
from hellig.flows.diagram import diagram
from hellig.flows.flow import Flow, Flows
from hellig.flows.load import load_flows
from hellig.flows.problem import Problem
from hellig.flows.schedule import Schedule

__all__ = [
    "Flow",
    "Flows",
    "Problem",
    "Schedule",
    "check_flows",
    "check_program",
    "diagram",
    "load_flows",
]
