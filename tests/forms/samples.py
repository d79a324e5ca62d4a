import dataclasses
import datetime
import enum
from decimal import Decimal
from typing import Literal

import pydantic

from hellig import File

RECEIPT = ("taxi.pdf", "application/pdf", b"%PDF receipt")


class Team(enum.Enum):
    SALES = "Sales"
    OPS = "Ops"


class Claim(pydantic.BaseModel):
    purpose: str = pydantic.Field(title="What for", max_length=1000)
    amount: Decimal = pydantic.Field(gt=0)
    spent_on: datetime.date
    cost_center: Team
    tags: list[Literal["travel", "food", "hotel"]] = ["travel"]
    is_billable: bool = False
    contact: pydantic.EmailStr | None = None
    receipt: File

    @pydantic.field_validator("purpose")
    @classmethod
    def reject_vague_purpose(cls, purpose):
        if purpose == "stuff":
            raise ValueError("Be more specific")
        return purpose


@dataclasses.dataclass
class Leave:
    first_day: datetime.date
    last_day: datetime.date
    note: str = "none"

    def __post_init__(self):
        if self.last_day < self.first_day:
            raise ValueError("The leave ends before it begins")


async def open_modal(world, person, post):
    await world.click(person, post, "Open form")
    return await world.platform.until(lambda: world.platform.modals and world.platform.modals[-1])


async def submit_modal(world, modal, values, **options):
    await world.do(world.platform.submit(modal, values, **options))
