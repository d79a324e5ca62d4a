"""What workers and operations reach the app, the platforms and the store through."""

from dataclasses import dataclass

from hellig.engine.app import App
from hellig.engine.clock import Clock
from hellig.engine.dispatch.dispatcher import Dispatcher
from hellig.engine.observer import Observer
from hellig.engine.platform import Platforms
from hellig.store import Store


@dataclass(frozen=True, slots=True)
class Services:
    app: App
    platforms: Platforms
    store: Store
    dispatcher: Dispatcher
    clock: Clock
    observer: Observer
