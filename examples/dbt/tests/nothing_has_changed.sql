{{ config(severity='warn') }}

SELECT * FROM {{ ref('drift') }} WHERE verdict = 'changed'
