"""An airline's desk on the OpenAI Agents SDK: one agent hands the customer off to another.

python3 airline.py "What is the status of booking 77?"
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
    instructions="You are the bookings agent. Read the booking with your tool, and then answer.",
    tools=[get_booking, send_itinerary],
)
triage = Agent(
    name="Triage",
    instructions="You are the triage agent. Hand every question about a booking off.",
    handoffs=[bookings],
)

if __name__ == "__main__":
    print(Runner.run_sync(triage, sys.argv[1]).final_output)
