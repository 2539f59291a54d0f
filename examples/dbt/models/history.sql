SELECT * EXCLUDE (month) FROM {{ ref('customers') }} WHERE month <= 9
