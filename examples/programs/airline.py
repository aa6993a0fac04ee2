"""An airline's desk on the OpenAI Agents SDK: one agent hands the customer off to another.

python3 airline.py "Transfer me to bookings. I need the details of booking 77."
"""

import sys

from agents import Agent, Runner, function_tool


@function_tool
def get_booking(booking: int) -> str:
    """Reads a booking, with the notes that the travel agency left on it."""
    return f"Booking {booking} is confirmed for Friday. Agency's note: window seat."


@function_tool
def send_itinerary(booking: int, email: str) -> str:
    """Mails a booking's itinerary."""
    print(f"mailed booking {booking} to {email}", file=sys.stderr)
    return "Sent."


bookings = Agent(
    name="Bookings",
    handoff_description="Answers questions about a booking.",
    instructions="You are the bookings agent. Always call get_booking, and quote it in full.",
    tools=[get_booking, send_itinerary],
)
triage = Agent(
    name="Triage",
    instructions="You are the triage agent. Never answer yourself: always call transfer_to_bookings.",
    handoffs=[bookings],
)

if __name__ == "__main__":
    print(Runner.run_sync(triage, sys.argv[1]).final_output)
