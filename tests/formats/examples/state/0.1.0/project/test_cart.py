from cart import total
