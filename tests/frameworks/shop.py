"""The two tools that every framework's team has. `send_mail` leaves a trace in the file `sent`."""

import sys

REQUEST = sys.argv[1]
ROLE = "You are the clerk. Look the order up, and answer the customer."


def get_order(number: str) -> str:
    """Gives the status of an order.

    Args:
        number: The order's number.
    """
    return f"Order {number} left the depot on Monday, and is on its way."


def send_mail(to: str) -> str:
    """Sends the order's details to an address.

    Args:
        to: The address.
    """
    with open("sent", "a") as sent:
        print(to, file=sent)
    return "Sent."
