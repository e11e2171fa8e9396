CREATE TABLE orders (
    id         text PRIMARY KEY,
    customer   text NOT NULL,
    email      text NOT NULL,
    cents      bigint NOT NULL,
    payment_id text NOT NULL,
    status     text NOT NULL DEFAULT 'paid',
    refund_id  text,
    placed_at  timestamptz NOT NULL DEFAULT now()
);

INSERT INTO orders (id, customer, email, cents, payment_id) VALUES
    ('SO-1001', 'Café Müller', 'cafe@customer.example', 4990, 'pay_1001'),
    ('SO-1002', 'Hotel Nord', 'hotel@customer.example', 125000, 'pay_1002'),
    ('SO-1003', 'Studio Süd', 'studio@customer.example', 1850, 'pay_1003');
